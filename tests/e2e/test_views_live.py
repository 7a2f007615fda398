"""The views on processes that a daemon samples."""

import os
import pty
import re
import select
import subprocess
import termios

import pytest
from harness import BUILD, interpreters, smolder, wait_until

# Runs the function that each line of its input names, for a third of a second of CPU time.
PROGRAM = """\
import sys, time

class Slow:
    def __getattr__(self, name):
        return sorted(range(300), key=lambda number: -number)

def first():
    return Slow().numbers

def second():
    return sum(range(9000))

for name in iter(sys.stdin.readline, ""):
    end = time.process_time() + 0.3
    while time.process_time() < end:
        globals()[name.strip()]()
    print("done", flush=True)
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def work(process, name):
    print(name, file=process.stdin, flush=True)
    assert process.stdout.readline() == "done\n"


@pytest.fixture
def program(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    return tmp_path / "program.py"


def test_the_default_view_has_no_plumbing(daemon, program):
    newest_of_each_origin = {python.origin: python for python in interpreters() if python.version >= (3, 11)}
    for python in newest_of_each_origin.values():
        process = daemon.start(python.path, program, **PIPES)
        work(process, "first")
        stacks = [[frame.split(" (")[0] for frame in stack] for stack in daemon.stacks(process.pid)]
        sorting = [stack for stack in stacks if stack[-1].endswith("<lambda>")]
        assert sorting, python
        for stack in sorting:
            assert stack[:3] == ["<module>", "first", "Slow.__getattr__"], python
            assert all("sort" in name.lower() for name in stack[3:-1]), (python, stack)


def test_a_saved_profile_shows_what_the_daemon_does(daemon, program, tmp_path):
    process = daemon.start("/usr/bin/python3", program, **PIPES)
    work(process, "first")
    process.communicate()
    saved = tmp_path / "a.pb.gz"
    daemon.smolder("export", process.pid, "-o", saved)
    for view in [], ["--frames=all", "--by=line", "--by-thread"], ["--gil"]:
        assert daemon.stacks(saved, *view) == daemon.stacks(process.pid, *view) != {}
    assert "return Slow().numbers" in smolder("lines", saved, "--function=first").stdout


def test_source_comes_from_the_processs_own_file_system(daemon, program, tmp_path):
    mounted = tmp_path / "mounted"
    mounted.mkdir()
    (mounted / "program.py").write_text("the host's\n" * 20)
    script = 'mount -t tmpfs none "$1" && cp "$0" "$1" && cd "$1" && exec /usr/bin/python3 program.py'
    process = daemon.start("unshare", "--mount", "sh", "-c", script, program, mounted, **PIPES)
    work(process, "second")
    assert "return sum(range(9000))" in daemon.smolder("lines", process.pid).stdout


GENERATED_METHODS = """\
import collections, dataclasses, time
Pair = collections.namedtuple("Pair", "left right")
Point = dataclasses.make_dataclass("Point", ["x", "y"])
while time.process_time() < 0.4:
    for _ in range(1000): Point(1, 2) == Point(1, 2), Pair(1, 2)
"""


def test_generated_methods_are_not_own_code(shared_daemon, tmp_path):
    (tmp_path / "own.py").write_text(GENERATED_METHODS)
    report = shared_daemon.run("--frequency=999", "/usr/bin/python3", tmp_path / "own.py").stderr
    functions, own_lines = report.split("Hottest lines of your own code")
    assert re.search(r"__init__ +<string>", functions) and re.search(r"<lambda> +<string>", functions)
    assert float(re.search(r"([\d.]+)% +own.py:5", own_lines)[1]) > 70


def test_diff_of_two_ranges(daemon, program):
    process = daemon.start("/usr/bin/python3", program, **PIPES)
    work(process, "first")
    middle = daemon.ask(request="close_window")["time_us"] / 1e6
    work(process, "second")
    sides = [f"{process.pid}@1h..@{middle:.6f}", f"{process.pid}@@{middle:.6f}.."]
    totals = {row["name"]: row["total"] for row in daemon.json("diff", *sides)["functions"]}
    assert totals["first"]["after"] == totals["second"]["before"] == 0
    assert totals["first"]["significant"] and totals["second"]["significant"]


def test_diff_warns_by_what_the_ranges_really_cover(daemon, program):
    process = daemon.start("/usr/bin/python3", program, **PIPES)
    work(process, "first")
    work(process, "second")
    middle = daemon.ask(request="close_window")["time_us"] / 1e6
    sides = [f"{process.pid}@@{start:.6f}..@{start + 3600:.6f}" for start in (middle - 3600, middle)]
    warning = daemon.smolder("diff", *sides).stderr
    assert re.search(r"the ranges cover [\d.]+ m?s and [\d.]+ [µm]?s, so compare shares", warning)


def test_live_follows_the_process_and_the_keys(daemon, program):
    process = daemon.start("/usr/bin/python3", program, **PIPES)
    work(process, "first")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 120))
    modes = termios.tcgetattr(terminal)
    command = [BUILD / "smolder", "top", "--socket", daemon.socket, str(process.pid), "--live", "--since=1h"]
    top = daemon.start(*command, stdin=terminal, stdout=terminal, env={**os.environ, "TERM": "vt100"})
    drawn = bytearray()

    def wait_for(text):
        def has_come():
            while select.select([screen], [], [], 0)[0]:
                drawn.extend(os.read(screen, 65536))
            return text in drawn

        wait_until(has_come, text)

    wait_for(b"Slow.__getattr__")
    work(process, "second")
    wait_for(b"second")
    os.write(screen, b"t")
    wait_for(b"Thread")
    os.write(screen, b"q")
    assert top.wait(30) == 0 and termios.tcgetattr(terminal) == modes
    os.close(screen)
    os.close(terminal)
