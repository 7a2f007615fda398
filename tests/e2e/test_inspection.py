"""Threads' Python names and asyncio's tasks, against what the interpreter itself says."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from harness import WORKLOADS, interpreters, oldest_and_newest, wait_until

with_tasks = pytest.mark.parametrize("python", [p for p in interpreters() if p.version >= (3, 14)], ids=str)


@pytest.fixture
def start(shared_daemon):
    """Gives a workload and its first line."""
    processes = []

    def start(python, workload, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes.append(shared_daemon.start(python, WORKLOADS / workload, *arguments, **pipes))
        return processes[-1], processes[-1].stdout.readline()

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def expected_names(process, line):
    threads = Path(f"/proc/{process.pid}/task")
    names = json.loads(line)
    return {int(id): name or (threads / id / "comm").read_text()[:-1] for id, name in names.items()}


def recorded_names(daemon, process, duration):
    flags = ["--mode=wall", f"--duration={duration}", "--by-thread", "--limit=0"]
    rows = daemon.json("record", process.pid, *flags)["functions"]
    return {(row["thread_id"], row["thread_name"]) for row in rows}


@pytest.mark.parametrize("python", interpreters(), ids=str)
def test_a_dump_has_every_kind_of_name(shared_daemon, start, python):
    process, line = start(python.path, "named_threads.py", 0)
    threads = shared_daemon.json("dump", process.pid)["threads"]
    assert {thread["id"]: thread["name"] for thread in threads} == expected_names(process, line)


@pytest.mark.parametrize("python", oldest_and_newest(since=(3, 6)), ids=str)
def test_a_wall_recording_names_hundreds_of_threads(shared_daemon, start, python):
    process, line = start(python.path, "named_threads.py", 300)
    assert recorded_names(shared_daemon, process, "0.2s") == set(expected_names(process, line).items())


def test_a_thread_never_gets_the_name_of_one_that_had_its_ident(shared_daemon, start):
    process, _ = start(sys.executable, "named_threads.py", "churn")
    named = []

    def enough_are_named():
        named.extend(pair for pair in recorded_names(shared_daemon, process, "0.5s") if "is-" in pair[1])
        return len(named) >= 40

    wait_until(enough_are_named, "short threads to be named")
    assert [name for _, name in named] == [f"is-{id}" for id, _ in named]


GROWER = """
import sys, threading, time
def grow(kept=[]):
    while time.thread_time() < 0.5:
        kept.append(b"x" * (1 << 19))
        sum(range(300000))
threading.Thread(target=grow, name="the one that grows").start()
"""


@pytest.mark.parametrize("mode", ["cpu", "wall", "memory"])
def test_run_shows_a_thread_under_one_name(shared_daemon, mode):
    flags = [f"--mode={mode}", "--by-thread", "--json", "--limit=0"]
    result = shared_daemon.run(*flags, "--", sys.executable, "-c", GROWER)
    rows = json.loads(result.stderr.splitlines()[-1])["functions"]
    [grower] = {row["thread_id"] for row in rows if row["name"] == "grow"}
    assert {row["thread_name"] for row in rows if row["thread_id"] == grower} == {"the one that grows"}


def chains(tasks):
    return Counter(
        (task["name"], *((f["name"], f["line"]) for f in task["frames"] if f["kind"] == "python"))
        for task in tasks
    )


def expected_chains(process):
    print(file=process.stdin, flush=True)
    return Counter((name, *map(tuple, chain)) for name, chain in json.loads(process.stdout.readline()))


@with_tasks
def test_tasks_have_the_interpreters_names_and_chains(shared_daemon, start, python):
    process, _ = start(python.path, "many_tasks.py", 10000)
    tasks = shared_daemon.json("dump", process.pid)["tasks"]
    assert chains(tasks) == expected_chains(process)
    markers = {task["name"]: f["name"] for task in tasks for f in task["frames"] if f["kind"] != "python"}
    assert markers.pop("shared") in {"[awaited by first, second]", "[awaited by second, first]"}
    assert markers == {"one": "[awaited by parent]"}


@with_tasks
def test_a_busy_loop_loses_no_waiting_task_and_mixes_up_none(shared_daemon, start, python):
    process, _ = start(python.path, "many_tasks.py", 200, "churn")
    waiting = expected_chains(process)
    for _ in range(10):
        found = chains(shared_daemon.json("dump", process.pid)["tasks"])
        assert not waiting - found
        for name, *frames in found - waiting:
            functions = [function for function, _ in frames]
            # A task is made with a default name, and given its own just after.
            assert functions[-1] in (("left", "right") if name.startswith("Task-") else (name,))
            assert set(functions[:-1]) <= ({"wait", "_wait"} if name == "main" else {"sleep", "__sleep0"})


CROWD = """
import asyncio, sys
async def main():
    tasks = [asyncio.create_task(asyncio.sleep(1)) for _ in range(100001)]
    print(flush=True)
    sys.stdin.read()
asyncio.run(main())
"""


@pytest.mark.parametrize("python", oldest_and_newest(since=(3, 14))[-1:], ids=str)
def test_a_dump_says_when_tasks_are_left_out(shared_daemon, python):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with shared_daemon.start(python.path, "-c", CROWD, **pipes) as process:
        try:
            process.stdout.readline()
            text = shared_daemon.smolder("dump", process.pid).stdout
        finally:
            process.kill()
    assert 0 < text.count('\nTask "Task-') <= 100000
    assert text.endswith("\nThere may be more tasks: the list was cut short.\n")
