"""Every kind of process: renamed, embedded, replaced, contained, forked and short-lived."""

import contextlib
import json
import math
import os
import shutil
import struct
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from conftest import require
from harness import BUILD, Daemon, oldest_and_newest, parse_folded, wait_until
from true_stacks import (
    STACKS,
    assert_true_stacks,
    callers_of_spin,
    finish,
    python_stacks,
    reported,
    run,
    share_under,
)

PYTHON = os.path.realpath("/usr/bin/python3")
FAMILIES = STACKS / "families.py"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
old_and_new = pytest.mark.parametrize("python", oldest_and_newest(since=(3, 6)), ids=str)


@pytest.fixture(scope="module")
def daemon(live):
    with contextlib.closing(Daemon("--frequency", 999)) as daemon:
        yield daemon.launch()


def listed(daemon, pid):
    return [process for process in daemon.json("ps", "--since", "1h")["processes"] if process["pid"] == pid]


def start_waiting(starter, *command):
    process = starter.start(*command, FAMILIES, "on_request", **PIPES)
    assert process.stdout.readline() == "ready\n"
    return process


@old_and_new
@pytest.mark.parametrize("family", ["recycled_workers", "fork_from_thread", "through_shell", "many_threads"])
def test_families(daemon, python, family):
    assert_true_stacks(daemon, run(daemon, python.path, FAMILIES, family)[1])


@old_and_new
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(daemon, python, method):
    _, output = run(daemon, python.path, FAMILIES, "start_method", method)
    assert_true_stacks(daemon, output)
    [worker] = reported(output)
    assert listed(daemon, worker)[0]["service"] == "families.py"


@old_and_new
def test_a_child_that_only_computes(daemon, python):
    child = int(run(daemon, python.path, FAMILIES, "bare_fork")[1])
    assert share_under(python_stacks(daemon, child), "bare_fork") > 0.95


def test_tens_of_thousands_of_mappings(daemon):
    assert_true_stacks(daemon, run(daemon, PYTHON, FAMILIES, "many_mappings")[1])


def test_a_changed_title_is_not_taken_for_a_name(daemon):
    _, output = run(daemon, PYTHON, FAMILIES, "new_title")
    assert_true_stacks(daemon, output)
    assert {listed(daemon, pid)[0]["name"] for pid in reported(output)} == {"families.py"}


def test_gevent(daemon):
    require(not subprocess.call([PYTHON, "-c", "import gevent"]), "needs python3-gevent")
    assert_true_stacks(daemon, run(daemon, PYTHON, FAMILIES, "greenlets")[1])


def test_renamed_behind_a_launcher(daemon, tmp_path):
    shutil.copy(PYTHON, tmp_path / "myservice")
    pid, output = run(daemon, "sh", "-c", '"$@"; true', "sh", tmp_path / "myservice", STACKS / "spinning.py")
    assert_true_stacks(daemon, output)
    [child] = reported(output)
    assert listed(daemon, child)[0]["name"] == "myservice"
    assert share_under(python_stacks(daemon, pid, "--children"), "spin") > 0.5


def test_a_host_that_loads_libpython_late(daemon, tmp_path):
    library = Path(sysconfig.get_config_var("LIBDIR")) / sysconfig.get_config_var("INSTSONAME")
    subprocess.run(["cc", STACKS / "late_host.c", "-o", tmp_path / "host", "-ldl"], check=True)
    assert_true_stacks(
        daemon,
        run(daemon, tmp_path / "host", library, STACKS / "spinning.py", env={"PYTHONHOME": sys.base_prefix})[
            1
        ],
    )


def test_uwsgi(daemon, tmp_path):
    require(shutil.which("uwsgi_python3"), "needs uwsgi-plugin-python3")
    script = "import os, spinning; os.dup2(3, 1); spinning.spin(0.1); os._exit(0)"
    options = [
        "--socket",
        tmp_path / "socket",
        "--logto",
        tmp_path / "log",
        "--pythonpath",
        STACKS,
        "--eval",
        script,
    ]
    assert_true_stacks(daemon, run(daemon, "sh", "-c", 'exec "$@" 3>&1', "sh", "uwsgi_python3", *options)[1])


def test_a_pyinstaller_bundle(daemon, tmp_path):
    pyinstaller = os.environ.get("PYINSTALLER")
    require(pyinstaller, "PYINSTALLER does not name the program")
    build = [pyinstaller, "--onefile", "--log-level=ERROR", STACKS / "spinning.py"]
    subprocess.run(build, cwd=tmp_path, check=True)
    assert_true_stacks(daemon, run(daemon, tmp_path / "dist" / "spinning")[1])


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_an_interpreter_that_is_gone_from_disk_before_the_daemon_starts(live, tmp_path, fate):
    with contextlib.closing(Daemon("--frequency", 999)) as daemon:
        shutil.copy(PYTHON, tmp_path / "python3")
        process = start_waiting(daemon, tmp_path / "python3")
        (tmp_path / "python3").unlink()
        if fate == "replaced":
            shutil.copy(shutil.which("bash"), tmp_path / "python3")
        daemon.launch()
        assert [entry["pid"] for entry in daemon.json("ps")["processes"]] == [process.pid]
        assert_true_stacks(daemon, finish(process))
        frames = {frame for stack in daemon.stacks(process.pid, "--frames", "all") for frame in stack}
        assert "Py_RunMain (python3)" in frames


def test_an_unknown_version_gets_a_reason_and_no_guess(daemon, tmp_path):
    program = Path(PYTHON).read_bytes()
    symbols = subprocess.check_output(["nm", "-D", PYTHON], text=True)
    address = int(next(line for line in symbols.splitlines() if line.endswith(" Py_Version")).split()[0], 16)
    sections = subprocess.check_output(["objdump", "-hj", ".rodata", PYTHON], text=True)
    start, _, offset = (int(word, 16) for word in sections.split(".rodata")[1].split()[1:4])
    at = address - start + offset
    future = struct.pack("<I", 0x036300F0)
    program = (program[:at] + future + program[at + 4 :]).replace(
        b"xdebugpy" + struct.pack("<I", sys.hexversion), b"xdebugpy" + future
    )
    (tmp_path / "python3").write_bytes(program)
    (tmp_path / "python3").chmod(0o755)
    process = start_waiting(daemon, tmp_path / "python3")
    reason = "CPython 3.99.0 is newer than this Smolder knows"
    assert reason in daemon.smolder("ps").stdout
    assert reason in daemon.smolder("status").stdout
    finish(process)
    stacks = daemon.stacks(process.pid, "--frames", "all")
    assert sum(stacks.values()) > 50
    assert not any(".py:" in frame for stack in stacks for frame in stack)


def test_pypy_gets_a_reason(daemon):
    require(shutil.which("pypy3"), "needs pypy3")
    process = start_waiting(daemon, "pypy3")
    assert "PyPy is not CPython" in daemon.smolder("ps").stdout
    process.kill()


def test_nested_containers_with_a_private_interpreter(daemon, tmp_path):
    inside = (
        'mount -t tmpfs none "$0" && cp "$1" "$0/python3" && exec unshare -pf --mount-proc "$0/python3" "$2"'
    )
    pid, output = run(
        daemon,
        "unshare",
        "-pfm",
        "--mount-proc",
        "sh",
        "-c",
        inside,
        tmp_path,
        PYTHON,
        STACKS / "spinning.py",
    )
    assert not list(tmp_path.iterdir())
    stacks = python_stacks(daemon, pid, "--children")
    assert callers_of_spin(stacks) == reported(output)[1]
    assert any(
        "Py_RunMain (python3)" in stack for stack in daemon.stacks(pid, "--children", "--frames", "all")
    )


def test_a_daemon_in_a_pid_namespace_and_a_reused_pid(daemon, tmp_path):
    script = """
        "$0/smolderd" --socket "$SMOLDER_SOCKET" --state-dir "$3/state" --frequency 999 2>/dev/null &
        until "$0/smolder" status >/dev/null 2>&1; do sleep 0.05; done
        for name in first second; do
            echo 499 > /proc/sys/kernel/ns_last_pid
            "$1" -c "import spinning
def $name(): spinning.spin(0.1)
$name()" > "$3/$name"
        done
        "$0/smolder" export 500 --frames python --by line > "$3/folded"
        "$0/smolder" ps --since 1h --json
    """
    outsider = start_waiting(daemon, PYTHON)
    environment = {**os.environ, "SMOLDER_SOCKET": str(tmp_path / "socket")}
    command = [
        "unshare",
        "-pf",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-ec",
        script,
        BUILD,
        PYTHON,
        STACKS,
        tmp_path,
    ]
    _, processes = run(daemon, *command, cwd=STACKS, env=environment)
    finish(outsider)
    assert [process["pid"] for process in json.loads(processes)["processes"]] == [500, 500]
    sampled = callers_of_spin(parse_folded((tmp_path / "folded").read_text()))
    assert sampled == reported((tmp_path / "second").read_text())[500]


def test_a_process_that_is_moved_into_and_out_of_the_cgroup(daemon, start_daemon):
    other = start_daemon("--frequency", 999)
    process = start_waiting(other, PYTHON)
    assert "outside the daemon's cgroups" in daemon.smolder("top", process.pid, check=False).stderr
    (daemon.cgroup.path / "cgroup.procs").write_text(str(process.pid))
    assert_true_stacks(daemon, finish(process))
    assert not callers_of_spin(python_stacks(other, process.pid))


def test_short_lives(start_daemon):
    daemon = start_daemon()
    script = "import time\ndef work():\n    while time.process_time() < 0.1: sum(range(999))\nwork()"
    launcher = daemon.start("sh", "-c", 'for i in $(seq 200); do "$@"; done', "sh", PYTHON, "-c", script)
    usage = os.wait4(launcher.pid, 0)[2]
    stacks = daemon.stacks("--all")
    status = daemon.ask(request="status")
    assert sum(stacks.values()) * status["period_ns"] / 1e9 >= 0.9 * (usage.ru_utime + usage.ru_stime)
    assert status["stacks"]["python_whole"] == status["stacks"]["python"] > 1500
    assert not any("[unreadable frame]" in stack for stack in stacks)
    wait_until(lambda: not daemon.json("ps")["processes"], "the exits")


@pytest.mark.parametrize("frequency", [99, 100])
def test_work_that_recurs_every_10_ms_is_measured_without_bias(start_daemon, frequency):
    daemon = start_daemon("--frequency", frequency)
    pid, _ = run(daemon, PYTHON, FAMILIES, "recurring", 0.01, 2.7)
    stacks = {s: n for s, n in python_stacks(daemon, pid).items() if share_under({s: 1}, "recurring")}
    error = 4 * math.sqrt(0.2 * 0.8 / sum(stacks.values()))
    assert share_under(stacks, "recurring.<locals>.recurrent") == pytest.approx(0.2, abs=error)


@pytest.mark.parametrize("frequency", [1, 19, 99, 100, 1000])
def test_ticks_sweep_every_phase_of_a_second(start_daemon, frequency):
    period_ns = start_daemon("--frequency", frequency).ask(request="status")["period_ns"]
    tenths = {10 * (second * 10**9 % period_ns) // period_ns for second in range(20)}
    assert tenths == set(range(10))
