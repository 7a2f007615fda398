"""`smolder dump`, on processes that are stuck in known places."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import WORKLOADS, line_with, oldest_and_newest, smolder, wait_for_cpu_time, wait_until

on_both_ends = pytest.mark.parametrize("python", oldest_and_newest(), ids=str)


def settle(process, state):
    """Waits until every thread is in this state, and none has run since the last look."""
    looks = [None]

    def settled():
        threads = sorted(Path(f"/proc/{process.pid}/task").iterdir())
        looks.append([(thread / "status").read_text() for thread in threads])
        return looks[-1] == looks[-2] and all(f"State:\t{state}" in status for status in looks[-1])

    wait_until(settled, f"every thread to be in the state {state}")


def threads_of(daemon, process):
    return {thread["name"]: thread for thread in daemon.json("dump", process.pid)["threads"]}


def python_frames(thread):
    return [(frame["name"], frame["line"]) for frame in thread["frames"] if frame["kind"] == "python"]


@on_both_ends
def test_a_deadlock(shared_daemon, scene, python):
    process = scene(python.path, "deadlock")
    settle(process, "S")
    threads = threads_of(shared_daemon, process)
    assert set(threads) == {"MainThread", "left", "right"} and threads["MainThread"]["id"] == process.pid
    for thread in threads["left"], threads["right"]:
        assert (thread["state"], thread["system_call"], thread["holds_gil"]) == ("blocked", "futex", False)
        assert python_frames(thread)[0] == ("take_both", line_with("waiting.py", "waits for ever"))
        assert any(frame["object"].startswith("libc") for frame in thread["frames"])


@on_both_ends
def test_a_socket_wait(shared_daemon, scene, python):
    process = scene(python.path, "socket")
    settle(process, "S")
    reader = threads_of(shared_daemon, process)["reader"]
    assert (reader["state"], reader["system_call"]) == ("blocked", "recvfrom")
    assert python_frames(reader)[0] == ("read_socket", line_with("waiting.py", "waits for the socket"))


@on_both_ends
def test_a_stopped_process_and_who_holds_its_gil(shared_daemon, scene, python):
    process = scene(python.path, "fight", 1)

    def spinner_holds_the_gil():
        process.send_signal(signal.SIGCONT)
        wait_for_cpu_time(process, 0.01)
        process.send_signal(signal.SIGSTOP)
        settle(process, "T")
        threads = threads_of(shared_daemon, process)
        assert {thread["state"] for thread in threads.values()} == {"stopped"}
        holders = [thread for thread in threads.values() if thread["holds_gil"]]
        assert len(holders) <= 1
        # Python 2 lets a thread's starter go on before it has listed the thread by name.
        return holders == [threads.get("spinner-0")] and python_frames(holders[0])[0][0] == "spin"

    wait_until(spinner_holds_the_gil, "a stop while the spinner holds the GIL")
    assert "State:\tT" in Path(f"/proc/{process.pid}/status").read_text()


@pytest.mark.parametrize("python", oldest_and_newest(since=(3, 14)), ids=str)
def test_suspended_tasks(shared_daemon, python):
    process = shared_daemon.start(python.path, WORKLOADS / "awaiting.py", stdout=subprocess.PIPE)
    process.stdout.readline()
    settle(process, "S")
    tasks = {task["name"]: python_frames(task) for task in shared_daemon.json("dump", process.pid)["tasks"]}
    assert set(tasks) == {"Task-1", "request-7", "clock"}
    assert [name for name, _ in tasks["request-7"]] == ["Event.wait", "query", "handle"]
    assert tasks["clock"][1] == ("tick", line_with("awaiting.py", "sleep(3600)"))
    assert 'Task "request-7": suspended' in shared_daemon.smolder("dump", process.pid).stdout


def test_text_from_a_private_daemon(private, scene):
    process = scene(sys.executable, "socket")
    settle(process, "S")
    text = smolder("dump", process.pid, "--frames=python").stdout
    line = line_with("waiting.py", "waits for the socket")
    assert text.startswith(f"Process {process.pid}: waiting.py, Python {sys.version.split()[0]}.")
    assert re.search(
        rf'Thread \d+ "reader": blocked in recvfrom\n    read_socket \(.*waiting.py:{line}\)', text
    )


def test_a_hostile_thread_name_stays_text(shared_daemon):
    code = "import threading; threading.current_thread().name = 'a\\x1b[2J\\nb'; print(flush=True); input()"
    process = shared_daemon.start(sys.executable, "-c", code, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    assert '"a\\x1b[2J\\x0ab"' in shared_daemon.smolder("dump", process.pid).stdout
    assert json.loads(shared_daemon.smolder("dump", process.pid, "--json").stdout)["pid"] == process.pid
