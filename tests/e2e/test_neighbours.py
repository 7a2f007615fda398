"""Awkward programs neither stall the daemon, nor grow it, nor cost another process its names or samples."""

import contextlib
import os
import select
import shutil
import signal
import subprocess

import pytest
from conftest import require
from harness import WORKLOADS, wait_until

AWKWARD, NEIGHBOUR = 61001, 61002
PYTHON = "/usr/bin/python3"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
MEMORY_CAP_BYTES = 256 << 20


def start(daemon, scene, *arguments, user=AWKWARD, python=PYTHON):
    script = daemon.directory / "awkward.py"
    if not script.exists():
        shutil.copy(WORKLOADS / "neighbours" / script.name, script)
    return daemon.start(python, script, scene, *arguments, user=user, **PIPES)


def samples(daemon):
    return daemon.ask(request="status")["samples"]


class Neighbour:
    """Runs a new function on request."""

    def __init__(self, daemon, user=NEIGHBOUR, python=PYTHON):
        self.daemon = daemon
        self.process = start(daemon, "neighbour", user=user, python=python)
        self.names = []
        assert self.process.stdout.readline() == "ready\n"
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
    "scene", [["many_names"], ["large_code", 8000], ["large_code", 1 << 20], ["forks"], ["mappings"]], ids=str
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


def test_a_file_system_that_hangs(daemon):
    require(os.path.exists("/dev/fuse"), "this kernel has no FUSE")
    neighbour, mount = Neighbour(daemon), daemon.directory / "mount"
    mount.mkdir()
    server = WORKLOADS / "neighbours" / "hanging_fs.py"
    with subprocess.Popen(
        ["unshare", "--mount", PYTHON, server, mount, str(AWKWARD)], text=True, **PIPES
    ) as files:
        try:
            assert files.stdout.readline() == "mounted\n"
            inside = ["nsenter", f"--mount=/proc/{files.pid}/ns/mnt", f"-S{AWKWARD}", f"-G{AWKWARD}"]
            awkward = daemon.start(
                *inside, PYTHON, daemon.directory / "awkward.py", "hanging_file", mount / "a.so", **PIPES
            )
            assert awkward.stdout.readline() == "holding\n"
            daemon.smolder("ps")
            assert files.stdout.readline() == "hanging\n"
            neighbour.work()
            neighbour.assert_whole()
            assert daemon.json("dump", neighbour.process.pid)
            assert any("hanging_file" in frame for stack in daemon.stacks(awkward.pid) for frame in stack)
        finally:
            files.kill()
    assert_sound(daemon)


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
