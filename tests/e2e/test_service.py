"""smolderd's life as a service, smolder doctor, and what `make install` leaves."""

import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from conftest import require
from harness import BUILD, ROOT, smolder, wait_until


def doctor(run, *arguments):
    result = run(*arguments, "doctor", "--json", check=False)
    checks = {check["name"]: check for check in json.loads(result.stdout)["checks"]}
    assert result.returncode == (not all(check["ok"] for check in checks.values()))
    return checks


def test_without_privileges_the_daemon_says_what_is_missing(tmp_path):
    drop = ["setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin"] if os.geteuid() == 0 else []
    command = [*drop, BUILD / "smolderd", "--socket", tmp_path / "socket", "--in-memory"]
    result = subprocess.run(
        [*command, f"--descendants-of={os.getpid()}"], capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1
    assert re.search("CAP_BPF.*sudo|user namespace|: boot |CONFIG_DEBUG_INFO_BTF", result.stderr)


def test_doctor_without_a_daemon_gives_the_cure(tmp_path):
    checks = doctor(smolder, "--socket", tmp_path / "socket")
    assert not checks["socket"]["ok"]
    assert "systemctl start smolder" in checks["socket"]["message"]


def test_doctor_passes_a_working_host(daemon):
    checks = doctor(daemon.smolder)
    assert [name for name in checks if checks[name]["ok"]] == [
        "kernel",
        "btf",
        "privileges",
        "socket",
        "store",
    ]


def test_a_failed_reload_keeps_the_old_settings(start_daemon, tmp_path):
    config = tmp_path / "smolderd.conf"
    config.write_text("frequency = 20\n")
    daemon = start_daemon("--config", config)

    def reload(text, logged):
        config.write_text(text)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: logged in daemon.log.read_text(), logged)
        status = daemon.ask(request="status")
        return status["frequency_hz"], status["history"]["retention_us"] // 3600_000_000

    assert reload("frequency = 30\nretention = 5h\n", "reloaded") == (30, 5)
    assert reload("frequency = 40\nretention = soon\n", f"{config}:2: retention: 'soon'") == (30, 5)


@pytest.mark.parametrize(
    ("victim", "number", "exit_status"),
    [("main", signal.SIGTERM, 0), ("main", signal.SIGABRT, -signal.SIGABRT), ("daemon", signal.SIGKILL, 1)],
)
def test_notify_watchdog_socket_activation_and_the_end(live, tmp_path, victim, number, exit_status):
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(60)
        listener.bind(str(tmp_path / "activated"))
        listener.listen()
        script = 'LISTEN_PID=$$ WATCHDOG_PID=$$ exec "$0" --in-memory --descendants-of $$ --socket "$1" 3<&0'
        variables = {"NOTIFY_SOCKET": str(tmp_path / "notify"), "LISTEN_FDS": "1", "WATCHDOG_USEC": "400000"}
        command = ["sh", "-c", script, BUILD / "smolderd", tmp_path / "unused"]
        with subprocess.Popen(command, env=variables, stdin=listener) as daemon:
            try:
                for message in (b"READY=1", b"WATCHDOG=1"):
                    while message not in manager.recv(4096):
                        pass
                status = smolder("status", "--json", "--socket", tmp_path / "activated").stdout
                child = json.loads(status)["pid"]
                assert Path(f"/proc/{daemon.pid}/task/{daemon.pid}/children").read_text() == f"{child} "
                ended = os.pidfd_open(child)
                os.kill(child if victim == "daemon" else daemon.pid, number)
                assert daemon.wait(60) == exit_status
                assert select.select([ended], [], [], 60)[0]
                os.close(ended)
            finally:
                daemon.kill()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["activated", "notify"]


def test_the_sample_configuration_gives_the_defaults(tmp_path):
    sample = (ROOT / "packaging/smolderd.conf").read_text()
    (tmp_path / "conf").write_text(re.sub(r"(?m)^#(frequency|retention|max-store-size)", r"\1", sample))
    check = [BUILD / "smolderd", "--check"]
    assert subprocess.check_output([*check, "--config", tmp_path / "conf"]) == subprocess.check_output(check)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    require(shutil.which("help2man"), "needs help2man")
    staging = tmp_path_factory.mktemp("staging")
    subprocess.run(
        ["make", "-s", "install", f"DESTDIR={staging}", "PREFIX=/opt/smolder"], cwd=ROOT, check=True
    )
    return staging / "opt/smolder"


def test_install_follows_prefix_and_documents_every_option(installed):
    unit = (installed / "lib/systemd/system/smolder.service").read_text()
    assert "ExecStart=/opt/smolder/bin/smolderd " in unit
    commands = re.findall(r"(?m)^  ([a-z]+) ", smolder("--help").stdout)
    assert "doctor" in commands
    for command in commands:
        page = (installed / f"share/man/man1/smolder-{command}.1").read_text().replace("\\-", "-")
        for option in re.findall(r"(?m)^ +(?:-., )?(--[a-z-]+)", smolder(command, "--help-all").stdout):
            assert option in page, command


@pytest.mark.parametrize(
    ("line", "choices"),
    [
        ("smolder doc", ["doctor"]),
        ("smolder --socket path doc", ["doctor"]),
        ("smolder doctor --j", ["--json"]),
        ("smolderd --co", ["--config"]),
    ],
)
def test_bash_completion(installed, line, choices):
    script = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _smolder "$1"; echo "${COMPREPLY[@]}"'
    command = ["bash", "-c", script, installed / "share/bash-completion/completions/smolder", *line.split()]
    path = {"PATH": f"{installed}/bin:{os.defpath}"}
    assert subprocess.check_output(command, env=path, text=True).split() == choices


def test_the_unit_is_confined():
    require(shutil.which("systemd-analyze"), "needs systemd-analyze")
    unit = ROOT / "packaging/systemd/smolder.service"
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=30", unit], check=True)
