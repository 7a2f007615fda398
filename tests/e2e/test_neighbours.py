"""Awkward programs neither stall the daemon, nor grow it, nor cost another process its names or samples."""

import contextlib
import functools
import os
import resource
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from clients import Caller
from conftest import require
from harness import WORKLOADS, line_with, wait_until

AWKWARD, NEIGHBOUR, SUBORDINATE = 61001, 61002, 610_000_000
MAX_PROCESSES = 16384
PYTHON = "/usr/bin/python3"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
MEMORY_CAP_BYTES = 256 << 20


def start(daemon, scene, *arguments, user=AWKWARD, python=PYTHON, wrapper=(), **options):
    script = daemon.directory / "awkward.py"
    if not script.exists():
        shutil.copy(WORKLOADS / "neighbours" / script.name, script)
    return daemon.start(*wrapper, python, script, scene, *arguments, user=user, **PIPES, **options)


def samples(daemon):
    return daemon.ask(request="status")["samples"]


class Neighbour:
    """Runs a new function on request."""

    def __init__(self, daemon, user=NEIGHBOUR, python=PYTHON, is_sought=True):
        self.daemon = daemon
        self.process = start(daemon, "neighbour", user=user, python=python)
        self.names = []
        assert self.process.stdout.readline() == "ready\n"
        if is_sought:
            daemon.smolder("ps")

    def work(self):
        self.names.append(f"neighbour_{len(self.names)}")
        print(self.names[-1], file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"

    def assert_whole(self):
        """Each call takes 40 ms, which is 40 samples; fewer while a hypervisor holds the CPU."""
        stacks = self.daemon.stacks(self.process.pid, "--frames", "python")
        assert not [stack for stack in stacks if {"[unreadable frame]", "[truncated]"} & set(stack)]
        counts = [
            sum(
                count
                for stack, count in stacks.items()
                if any(frame.startswith(f"{name} ") for frame in stack)
            )
            for name in self.names
        ]
        assert min(counts) >= 10 and sum(counts) >= 25 * len(counts), counts


def assert_sound(daemon):
    """Ends the programs. Then every sample that the kernel side took is either kept or counted as lost."""
    assert daemon.ask(request="status")["daemon"]["memory_bytes"] < MEMORY_CAP_BYTES
    daemon.cgroup.empty()
    wait_until(lambda: not daemon.ask(request="status")["processes"]["live"], "every exit to be noticed")
    assert samples(daemon)["in_flight"] == 0


def has_output(process):
    return bool(select.select([process.stdout], [], [], 0)[0])


@pytest.mark.parametrize(
    "scene",
    [["many_names"], ["many_stacks"], ["large_code", 8000], ["large_code", 1 << 20], ["forks"], ["mappings"]],
    ids=str,
)
def test_a_flood_costs_a_neighbour_nothing(daemon, scene):
    neighbour, awkward = Neighbour(daemon), start(daemon, *scene)
    while not has_output(awkward):
        neighbour.work()
        select.select([awkward.stdout], [], [], 0.3)
    neighbour.work()
    assert awkward.stdout.readline() == "holding\n" or awkward.wait() == 0
    neighbour.assert_whole()
    assert_sound(daemon)


@pytest.mark.parametrize("user", [NEIGHBOUR, AWKWARD])
def test_a_flood_leaves_room_in_the_ring(daemon, user):
    neighbour, awkward = Neighbour(daemon, user), start(daemon, "large_code", 8000)
    with paused(daemon):
        assert awkward.stdout.readline() == "holding\n"
        neighbour.work()
    assert samples(daemon)["lost"]["ring_full"] > 0
    neighbour.assert_whole()
    assert_sound(daemon)


def test_a_flood_of_files_leaves_room_for_a_new_interpreter(daemon):
    assert start(daemon, "large_files").stdout.readline() == "holding\n"
    daemon.smolder("ps")
    neighbour = Neighbour(daemon, python=shutil.copy(PYTHON, daemon.directory))
    neighbour.work()
    neighbour.assert_whole()
    assert any(
        "Py_BytesMain (python3)" in stack for stack in daemon.stacks(neighbour.process.pid, "--frames", "all")
    )
    assert_sound(daemon)


def test_what_is_past_a_limit_is_cut(daemon):
    awkward = start(daemon, "past_the_limits")
    assert awkward.stdout.readline() == "holding\n"
    frames = {frame for stack in daemon.stacks(awkward.pid, "--by", "line") for frame in stack}
    [(name, path)] = [frame.split() for frame in frames if frame.startswith("nnn")]
    assert 1000 < name.count("n") <= 1024 and path.count("p") <= 4096
    assert path.endswith(f":{line_with('neighbours/awkward.py', 'def link(')})")
    assert_sound(daemon)


@pytest.mark.parametrize("how", ["truncated", "rewritten"])
def test_a_library_that_is_spoilt_before_its_samples_are_read(daemon, how):
    neighbour, awkward = Neighbour(daemon), start(daemon, "spoilt_library", how)
    assert awkward.stdout.readline() == "worked\n"
    assert any("adler32" in stack[-1] for stack in daemon.stacks(awkward.pid))
    with paused(daemon):
        awkward.communicate()
    stacks = daemon.stacks(awkward.pid)
    assert not any("crc32" in stack[-1] for stack in stacks)
    assert sum(count for stack, count in stacks.items() if "spoilt_library" in "".join(stack)) >= 50
    neighbour.work()
    neighbour.assert_whole()
    assert_sound(daemon)


def test_an_interpreter_met_without_descriptors_is_found_later(daemon):
    neighbour, pid = Neighbour(daemon), daemon.process.pid
    with Caller(daemon) as caller:
        caller.ask("status")
        usual = resource.prlimit(
            pid, resource.RLIMIT_NOFILE, (3, resource.prlimit(pid, resource.RLIMIT_NOFILE)[1])
        )
        newcomer = Neighbour(daemon, python=shutil.copy(PYTHON, daemon.directory), is_sought=False)
        neighbour.work()
        for _ in range(100):
            caller.ask("processes")
        resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)

    def is_named():
        newcomer.work()
        return (
            "Py_BytesMain"
            in daemon.smolder("export", newcomer.process.pid, "--frames=all", check=False).stdout
        )

    wait_until(is_named, "the new interpreter to be found")
    neighbour.assert_whole()
    assert_sound(daemon)


def test_the_holes_in_a_file_are_not_read(daemon):
    """In a file in memory, reading a hole fills it."""
    awkward = start(daemon, "hollow_file")
    assert awkward.stdout.readline() == "holding\n"
    assert any("hollow_file" in frame for stack in daemon.stacks(awkward.pid) for frame in stack)
    assert int(awkward.communicate()[0]) < 1 << 20
    assert_sound(daemon)


@pytest.mark.parametrize("target", ["loop", "unmapped", "noise"])
def test_a_bent_chain_of_frames_is_marked(daemon, target):
    awkward = start(daemon, "bent_chain", target)
    assert awkward.wait() == 0
    spinning = {
        stack: count
        for stack, count in daemon.stacks(awkward.pid, "--frames", "python").items()
        if stack[-1].startswith("spin ")
    }
    assert spinning and all(stack[0] == "[truncated]" and "bent_chain" in stack[-2] for stack in spinning)
    assert_sound(daemon)


def test_idle_processes_leave_room_in_the_table(daemon):
    """They are one user's under three uids: their own, one in their namespace, and one under their login."""
    in_namespace = start(daemon, "sleepers_in_namespace", 100)
    require(in_namespace.stdout.readline() == "unshared\n", "users may not make namespaces here")
    Path(f"/proc/{in_namespace.pid}/uid_map").write_text(f"0 {SUBORDINATE} 2")
    print(file=in_namespace.stdin, flush=True)
    crowds = [in_namespace, start(daemon, "sleepers", MAX_PROCESSES)]
    if Path("/proc/self/loginuid").exists():
        log_in = functools.partial(Path("/proc/self/loginuid").write_text, str(AWKWARD))
        crowds.append(start(daemon, "sleepers", 100, user=SUBORDINATE, preexec_fn=log_in))
    assert all(crowd.stdout.readline() == "holding\n" for crowd in crowds)
    neighbour = Neighbour(daemon)
    neighbour.work()
    neighbour.assert_whole()
    assert daemon.ask(request="status")["processes"]["live"] == pytest.approx(MAX_PROCESSES * 7 / 8, abs=3)
    assert samples(daemon)["lost"]["too_many_processes"] > 0
    assert_sound(daemon)
    returning = Neighbour(daemon, AWKWARD)
    returning.work()
    returning.assert_whole()


class HangingFiles:
    def __init__(self, server, mount):
        self.server, self.mount = server, mount
        self.inside = ["nsenter", f"--mount=/proc/{server.pid}/ns/mnt", f"-S{AWKWARD}", f"-G{AWKWARD}"]

    def hang(self, daemon, mebibytes):
        """Has a program map a file of that size. Returns the program if the daemon now hangs on the file."""
        file = self.mount / f"{mebibytes}.so"
        awkward = start(daemon, "hanging_file", file, user=None, wrapper=self.inside)
        assert awkward.stdout.readline() == "holding\n"
        daemon.smolder("ps")
        return has_output(self.server) and self.server.stdout.readline() == "hanging\n" and awkward


@pytest.fixture
def files(live):
    require(os.path.exists("/dev/fuse"), "this kernel has no FUSE")
    command = ["unshare", "--mount", PYTHON, WORKLOADS / "neighbours" / "hanging_fs.py"]
    with (
        tempfile.TemporaryDirectory() as mount,
        subprocess.Popen([*command, mount, str(AWKWARD)], text=True, **PIPES) as server,
    ):
        try:
            assert server.stdout.readline() == "mounted\n"
            yield HangingFiles(server, Path(mount))
        finally:
            server.kill()


def test_a_file_system_that_hangs(daemon, files):
    neighbour, awkward = Neighbour(daemon), files.hang(daemon, 2)
    neighbour.work()
    neighbour.assert_whole()
    assert daemon.json("dump", neighbour.process.pid)
    assert any("hanging_file" in frame for stack in daemon.stacks(awkward.pid) for frame in stack)
    files.server.kill()
    assert_sound(daemon)


def test_a_user_whose_reads_hang_spoils_no_file_for_others(daemon, files):
    python = shutil.copy(PYTHON, daemon.directory)
    assert files.hang(daemon, 2)
    Neighbour(daemon, AWKWARD, python)
    for _ in range(100):
        daemon.ask(request="processes")
    neighbour = Neighbour(daemon, python=python)
    neighbour.work()
    neighbour.assert_whole()


def test_thread_lists_that_hang_leave_one_for_others(daemon, files):
    def kernel_bytes():
        return daemon.ask(request="status")["bpf"]["memory_bytes"]

    neighbour = Neighbour(daemon)
    for number in range(10, 14):
        inside = [*files.inside[:2], f"-S{AWKWARD + number}", f"-G{AWKWARD + number}"]
        awkward = start(daemon, "hanging_frame", files.mount / f"{number}.so", user=None, wrapper=inside)
        assert awkward.stdout.readline() == "holding\n"
        assert "does not answer" in daemon.smolder("dump", awkward.pid, check=False).stderr
    assert "neighbour (" in daemon.smolder("dump", neighbour.process.pid).stdout
    wall = daemon.json("record", neighbour.process.pid, "--mode=wall", "--duration=200ms")
    assert "neighbour" in [row["name"] for row in wall["functions"]]
    before = kernel_bytes()
    daemon.smolder("record", awkward.pid, "--mode=wall", "--duration=200ms", check=False)
    assert kernel_bytes() - before < 100_000, "lists that are refused take no scratch space"
    files.server.kill()
    assert_sound(daemon)


def test_a_file_whose_mapping_hangs(daemon, files):
    """Mapping a file for direct I/O waits for the pages that are being read, and locks the address space."""
    neighbour = Neighbour(daemon)
    with paused(daemon):
        awkward = start(daemon, "hanging_file", files.mount / "3.so", user=None, wrapper=files.inside)
        awkward.stdin.close()
        assert files.server.stdout.readline() == "hanging\n"
    daemon.smolder("ps", timeout=30)
    neighbour.work()
    daemon.stop()
    daemon.launch()
    neighbour.work()
    neighbour.assert_whole()


def test_copies_from_fuse_stay_under_256_mib(daemon, files):
    assert [bool(files.hang(daemon, mebibytes)) for mebibytes in (1, 255, 254)] == [False, False, True]


def test_the_service_restarts_while_a_read_hangs(start_daemon, files, monkeypatch, tmp_path):
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "absent"))
    daemon = start_daemon("--frequency", 999)
    neighbour = Neighbour(daemon)
    assert files.hang(daemon, 2)
    neighbour.work()
    daemon.stop()
    assert "leaving a thread behind" in daemon.log.read_text()
    daemon.launch()
    neighbour.work()
    neighbour.assert_whole()


@contextlib.contextmanager
def paused(daemon):
    daemon.smolder("ps")
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def test_a_paused_daemon_recovers_and_accounts_for_its_losses(daemon):
    """So many users fill the ring that it has no room for the ends of processes either."""
    neighbour, crowd = Neighbour(daemon), start(daemon, "crowd")
    assert crowd.stdout.readline() == "holding\n"
    with paused(daemon):
        for user in range(AWKWARD + 10, AWKWARD + 16):
            assert start(daemon, "fill_ring", user=user).wait() == 0
        crowd.communicate()
    assert samples(daemon)["lost"]["ring_full"] > 0
    neighbour.work()
    neighbour.assert_whole()
    assert_sound(daemon)
