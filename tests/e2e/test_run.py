"""`smolder run`: the command behaves as it would alone, and its profile is right."""

import json
import os
import pty
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from conftest import require
from harness import BUILD, WORKLOADS, parse_folded, smolder, wait_until

NOBODY = pwd.getpwnam("nobody")
AS_SUDO = {**os.environ, "SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid)}
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
BURN = """
import os, signal, sys, time
def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(1000))
"""


def python(code):
    return [sys.executable, "-c", BURN + code]


def summary(errors):
    return json.loads(errors.splitlines()[-1])


def total(report, name):
    return sum(row["total"] for row in report["functions"] if row["name"] == name)


def children(pid):
    """Their PIDs, by name."""
    listing = subprocess.run(["ps", "-o", "comm=,pid=", "--ppid", str(pid)], capture_output=True, text=True)
    return {name: int(child) for name, child in map(str.split, listing.stdout.splitlines())}


@pytest.fixture
def open_folder():
    """One that any user can reach, with a copy of the client."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        shutil.copy(BUILD / "smolder", folder)
        yield Path(folder)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a command"),
        (["--mode", "heat", "--", "true"], "cpu, wall or memory"),
        (["--repeat", "0", "--", "true"], "--repeat"),
        (["--repeat", "100001", "--", "true"], "--repeat"),
        (["--frequency", "10001", "--", "true"], "--frequency"),
        (["-o", "profile.doc", "--", "true"], "profile.doc"),
    ],
)
def test_wrong_usage(arguments, message):
    result = smolder("run", *arguments, check=False)
    assert result.returncode == 2 and message in result.stderr


def test_a_named_socket_is_not_replaced_by_a_private_daemon(tmp_path):
    result = smolder("run", "--socket", tmp_path / "none", "--", "echo", "ran", check=False)
    assert (result.returncode, result.stdout) == (1, "") and "no daemon listens" in result.stderr


def test_streams_arguments_and_status_pass_through(shared_daemon):
    script = 'cat; echo "$@"; echo complaint >&2; ls /proc/$$/fd; exit 7'
    result = shared_daemon.run("sh", "-c", script, "sh", "--json", "--", "-o", input="input\n", check=False)
    assert (result.returncode, result.stdout) == (7, "input\n--json -- -o\n0\n1\n2\n")
    assert result.stderr.startswith("complaint\n") and "No Python was seen" in result.stderr


@pytest.mark.parametrize(("command", "status"), [("no-such-program", 127), ("/dev/null", 126)])
def test_a_command_that_cannot_run(shared_daemon, command, status):
    result = shared_daemon.run("--", command, check=False)
    assert result.returncode == status and f"cannot run {command}" in result.stderr


def test_an_unwritable_file_is_refused_before_the_command_runs(shared_daemon, tmp_path):
    result = shared_daemon.run("-o", tmp_path / "absent/a.svg", "--", "echo", "ran", check=False)
    assert (result.returncode, result.stdout) == (1, "") and "absent/a.svg" in result.stderr


def test_times_are_right_at_a_rate_that_is_not_the_daemons(live):
    report = summary(smolder("run", "--json", "--frequency=499", "--", *python("burn(0.3)")).stderr)
    assert report["weight"] == pytest.approx(report["samples"] * 1e9 / 499, rel=0.01)
    assert total(report, "burn") == pytest.approx(150, rel=0.15)


def test_times_memory_and_samples_agree(shared_daemon):
    command = python("block = b'x' * (100 << 20); burn(0.5); time.sleep(0.2)")
    report = summary(shared_daemon.run("--json", "--frequency=999", "--", *command).stderr)
    [used] = report["runs"]
    cpu_ns = used["user_ns"] + used["system_ns"]
    assert cpu_ns >= 0.5e9 and used["real_ns"] >= cpu_ns + 0.19e9
    assert 100 << 20 < used["peak_bytes"] < 130 << 20
    assert total(report, "burn") == pytest.approx(500, rel=0.1)


def test_repeat_merges_the_runs(shared_daemon):
    result = shared_daemon.run("--repeat=3", "--frequency=999", "-o", "-", "--", *python("burn(0.1)"))
    stacks = parse_folded(result.stdout)
    burning = {stack: count for stack, count in stacks.items() if "burn (" in str(stack)}
    assert sum(burning.values()) == pytest.approx(300, rel=0.15)
    assert len({stack[0] for stack in burning}) == 1
    assert all(word in result.stderr for word in ("3 RUNS", "MINIMUM", "MEDIAN", "peak memory"))


def test_a_failed_run_is_the_last(shared_daemon):
    result = shared_daemon.run("--repeat=3", "--", "sh", "-c", "echo ran; exit 3", check=False)
    assert (result.returncode, result.stdout) == (3, "ran\n") and "after 1 of 3 runs" in result.stderr


def test_an_orphan_is_still_followed(shared_daemon):
    orphan = ["sh", "-c", '("$@" &) | cat', "sh", *python("burn(0.2)")]
    report = summary(shared_daemon.run("--json", "--frequency=999", "--", *orphan).stderr)
    assert total(report, "burn") == pytest.approx(200, rel=0.15)


def test_death_by_a_signal_is_passed_on_after_saving(shared_daemon, tmp_path):
    command = python("burn(0.1); print(flush=True); signal.pause()")
    client = shared_daemon.start_client("run", "-o", tmp_path / "a.folded", "--", *command, **PIPES)
    client.stdout.readline()
    client.terminate()
    assert client.wait(60) == -signal.SIGTERM
    assert "burn (" in (tmp_path / "a.folded").read_text()


def test_ctrl_c_arrives_once(shared_daemon):
    command = python(
        "wanted = {signal.SIGINT, signal.SIGUSR1}; signal.pthread_sigmask(signal.SIG_BLOCK, wanted)\n"
        "print(flush=True)\n"
        "while signal.sigwait(wanted) == signal.SIGINT: print('interrupted', flush=True)"
    )
    keyboard, terminal = pty.openpty()
    line = ["setsid", "--ctty", BUILD / "smolder", "run", "--socket", shared_daemon.socket, "--", *command]
    client = shared_daemon.start(*line, stdin=terminal, stdout=subprocess.PIPE)
    client.stdout.readline()
    # Held up, the client could only send its copy after the first has been taken, so the two cannot merge.
    client.send_signal(signal.SIGSTOP)
    os.write(keyboard, b"\x03")
    assert client.stdout.readline() == "interrupted\n"
    client.send_signal(signal.SIGCONT)
    client.send_signal(signal.SIGUSR1)
    assert client.stdout.read() == "" and client.wait(60) == 0
    os.close(keyboard), os.close(terminal)


def test_ignored_and_blocked_signals_are_inherited(shared_daemon):
    setup = ["env", "--ignore-signal=CHLD,HUP", "--block-signal=USR2"]
    show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    client = [BUILD / "smolder", "run", "--socket", shared_daemon.socket, "--"]
    assert subprocess.check_output(setup + client + show, timeout=60) == subprocess.check_output(setup + show)


def test_no_sudo_is_needed_with_a_daemon(shared_daemon, open_folder):
    line = [
        open_folder / "smolder",
        "run",
        "--socket",
        shared_daemon.socket,
        "--json",
        "--",
        *python("burn(0.2)"),
    ]
    _, errors = shared_daemon.start(*line, user=NOBODY.pw_uid, cwd="/", **PIPES).communicate()
    assert total(summary(errors), "burn") >= 10


def test_without_a_daemon_it_asks_for_sudo(private, open_folder):
    line = [open_folder / "smolder", "run", "--", "true"]
    result = subprocess.run(line, user=NOBODY.pw_uid, capture_output=True, text=True)
    assert result.returncode == 1 and "sudo" in result.stderr


def test_under_sudo_all_belongs_to_the_user(private, open_folder):
    command = python("burn(0.1); print(os.getresuid(), os.getresgid(), os.getgroups(), os.environ['HOME'])")
    output = open_folder / "a.folded"
    result = smolder("run", "-o", output, "--", *command, env=AS_SUDO, cwd="/", extra_groups=[0])
    groups = os.getgrouplist("nobody", NOBODY.pw_gid)
    assert result.stdout == f"{(NOBODY.pw_uid,) * 3} {(NOBODY.pw_gid,) * 3} {groups} {NOBODY.pw_dir}\n"
    assert (output.stat().st_uid, output.stat().st_gid) == (NOBODY.pw_uid, NOBODY.pw_gid)
    assert "burn (" in output.read_text()


def test_under_sudo_roots_files_are_safe(shared_daemon, open_folder):
    (open_folder / "roots.svg").write_text("precious")
    result = shared_daemon.run("-o", open_folder / "roots.svg", "--", "true", env=AS_SUDO, check=False)
    assert "Permission denied" in result.stderr and (open_folder / "roots.svg").read_text() == "precious"


def test_sudo_does_not_lose_a_virtual_environment(shared_daemon, tmp_path):
    require(shutil.which("sudo"), "needs sudo")
    (tmp_path / "only-here").symlink_to(shutil.which("printenv"))
    environment = {"PATH": f"{tmp_path}:/usr/bin:/bin", "VIRTUAL_ENV": "/venv", "CHOSEN": "before"}
    line = ["sudo", "-n", "CHOSEN=after", BUILD / "smolder", "run", "--socket", shared_daemon.socket, "--"]
    shown = subprocess.check_output([*line, "only-here", "VIRTUAL_ENV", "CHOSEN"], env=environment, text=True)
    assert shown == "/venv\nafter\n"


def test_a_killed_client_leaves_nothing(private, open_folder):
    scratch = open_folder / "scratch"
    scratch.mkdir()
    line = [BUILD / "smolder", "run", "--", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(line, env={**AS_SUDO, "TMPDIR": str(scratch)}, text=True, **PIPES) as client:
        client.stdout.readline()
        daemon = children(client.pid)["smolderd"]
        client.kill()
        command_line = Path(f"/proc/{daemon}/exe")
        wait_until(lambda: not command_line.exists(), "the private daemon to end")
    assert not list(scratch.iterdir())


def test_closed_streams_stay_closed(private):
    line = ["sh", "-c", 'exec "$@" <&- >&-', "sh", BUILD / "smolder", "run", "--"]
    subprocess.run([*line, "test", "!", "-e", "/proc/self/fd/1"], check=True, timeout=60)


def test_the_command_outlives_the_daemon(private):
    command = python("print(flush=True); input(); print('finished')")
    with subprocess.Popen([BUILD / "smolder", "run", "--", *command], text=True, **PIPES) as client:
        client.stdout.readline()
        os.kill(children(client.pid)["smolderd"], signal.SIGKILL)
        output, errors = client.communicate("\n")
    assert (client.returncode, output) == (1, "finished\n") and "cut short" in errors


def test_the_demo_blames_strptime_and_sees_nobody_else(private, scene, tmp_path):
    demo = [sys.executable, WORKLOADS / "earthquakes.py", "--records=3000"]
    bystander = scene(sys.executable, "fight", 1)
    slow = smolder("run", "--json", "--limit=0", "--frequency=999", "-o", tmp_path / "a.html", "--", *demo)
    bystander.kill()
    fixed = smolder("run", "--json", "--limit=0", "--frequency=999", "--", *demo, "--fixed")
    assert slow.stdout == fixed.stdout and "3000 earthquakes" in slow.stdout
    before, after = summary(slow.stderr), summary(fixed.stderr)
    hottest = max(before["functions"], key=lambda row: row["self"])
    assert hottest["name"] == "_strptime" and total(before, "spin") == 0
    assert total(before, "group_by_month") > 0.6 * before["samples"]
    assert total(after, "group_by_month_fixed") < total(before, "group_by_month") / 8
    assert "group_by_month" in (tmp_path / "a.html").read_text()
