"""`smolder record`, and the wall and memory modes, on programs whose answers are known."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import require
from harness import WORKLOADS, line_with, oldest_and_newest, smolder, wait_for_cpu_time, wait_until

MIB = 1 << 20
on_both_ends = pytest.mark.parametrize("python", oldest_and_newest(), ids=str)


def rows(report, name):
    return [row for row in report["functions"] if row["name"] == name]


def share(functions, *parts):
    part = sum(row["total_split"][name] for row in functions for name in parts)
    return part / sum(sum(row["total_split"].values()) for row in functions)


def elapsed_ns(report):
    return (report["until_us"] - report["since_us"]) * 1000


def record_wall(daemon, process):
    flags = ["--mode=wall", "--duration=1s", "--frequency=499", "--by-thread", "--limit=0"]
    return daemon.json("record", process.pid, *flags)


def start_recording(daemon, *arguments):
    client = daemon.start_client("record", "--duration=0", *arguments, stdout=subprocess.PIPE)
    status = Path(f"/proc/{client.pid}/status")
    wait_until(lambda: "SigBlk:\t0000000000000000" not in status.read_text(), "the recording to begin")
    return client


@pytest.mark.parametrize("arguments", [[], ["python"], ["0"], ["1", "2"], ["1", "--duration=soon"]])
def test_wrong_usage(arguments):
    assert smolder("record", *arguments, check=False).returncode == 2


@pytest.mark.parametrize("command", ["record", "dump"])
def test_a_wrong_process_is_explained(shared_daemon, command):
    other = shared_daemon.start("sh", "-c", "echo; exec cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    other.stdout.readline()
    result = shared_daemon.smolder(command, other.pid, check=False)
    assert result.returncode == 1 and "Python" in result.stderr
    other.communicate()
    gone = shared_daemon.smolder(command, other.pid, check=False)
    assert gone.returncode == 1 and str(other.pid) in gone.stderr and gone.stderr != result.stderr


@pytest.mark.parametrize("ending", ["Ctrl-C", "exit"])
def test_an_early_end_keeps_the_result(shared_daemon, scene, tmp_path, ending):
    process = scene(sys.executable, "fight", 1)
    client = start_recording(shared_daemon, process.pid, "--frequency=999", "-o", tmp_path / "a.pb.gz")
    wait_for_cpu_time(process, 0.2)
    (client if ending == "Ctrl-C" else process).send_signal(signal.SIGINT)
    assert "spin" in client.stdout.read() and client.wait(60) == 0
    [spin] = rows(json.loads(smolder("top", tmp_path / "a.pb.gz", "--json").stdout), "spin")
    assert spin["total"] >= 180


def test_a_private_daemon_records_what_already_runs(private, scene):
    process = scene(sys.executable, "fight", 1)
    report = json.loads(smolder("record", process.pid, "--duration=0.5s", "--frequency=999", "--json").stdout)
    assert rows(report, "spin")[0]["total"] == report["samples"] > 0


def test_an_idle_process_points_to_wall_mode(shared_daemon, scene):
    process = scene(sys.executable, "nothing")
    wait_until(lambda: "pipe" in Path(f"/proc/{process.pid}/wchan").read_text(), "the program to sleep")
    assert "--mode wall" in shared_daemon.smolder("record", process.pid, "--duration=0.1s").stderr


@on_both_ends
def test_a_socket_wait_that_began_earlier_fills_the_time(shared_daemon, scene, python):
    report = record_wall(shared_daemon, scene(python.path, "socket"))
    [reader] = rows(report, "read_socket")
    assert reader["thread_name"] == "reader" and share([reader], "blocked") > 0.97
    assert reader["total_weight"] == pytest.approx(elapsed_ns(report), rel=0.03)


@on_both_ends
def test_a_lock_convoy_shows_three_waiting_for_one(shared_daemon, scene, python):
    process = scene(python.path, "convoy")
    report = shared_daemon.json("record", process.pid, "--mode=wall", "--duration=1s", "--by=line")
    workers = rows(report, "hold_lock")
    [waiting] = [row for row in workers if row["line"] == line_with("waiting.py", "with first")]
    assert sum(row["total_weight"] for row in workers) == pytest.approx(4 * elapsed_ns(report), rel=0.03)
    assert waiting["total_weight"] == pytest.approx(3 * elapsed_ns(report), rel=0.1)
    assert share([waiting], "gil_wait") < 0.05 and share([waiting], "blocked") > 0.8


@on_both_ends
def test_a_gil_fight_shows_threads_waiting_for_the_gil(shared_daemon, scene, python):
    report = record_wall(shared_daemon, scene(python.path, "fight", 3))
    spinners = rows(report, "spin")
    assert [row["total_weight"] for row in spinners] == pytest.approx([elapsed_ns(report)] * 3, rel=0.03)
    assert share(spinners, "blocked") < 0.03
    assert report["gil_share"] < 0.3  # One at most, of these three and the main thread.
    if python.version < (3,):
        # Python 2 wakes a waiter every few microseconds, so they are mostly on a CPU, in the kernel.
        assert share(spinners, "gil_wait") > 0
        return
    # Two of three lack the GIL. One that is on its way to wait for it may be waiting for a CPU.
    assert share(spinners, "gil_wait", "cpu_wait") > 0.55 and share(spinners, "gil_wait") > 0.3


def record_memory(daemon, python, path, *scene):
    daemon.run("--mode=memory", "-o", path, "--", python.path, WORKLOADS / "growing.py", *scene)
    return lambda *arguments: json.loads(smolder(*arguments, path, "--json").stdout)


@on_both_ends
@pytest.mark.parametrize("pages", ["small", "huge"])
def test_a_line_that_fills_200_mib_shows_it(shared_daemon, python, pages, tmp_path):
    switch = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    require(pages == "small" or (switch.exists() and "[never]" not in switch.read_text()), "needs huge pages")
    view = record_memory(shared_daemon, python, tmp_path / "a.pb.gz", pages)
    [function] = view("lines", "--function=fill")["functions"]
    [line] = [line for line in function["lines"] if "fills 200 MiB" in line["source"]]
    assert line["total_weight"] == pytest.approx(200 * MIB, rel=0.05)


@on_both_ends
@pytest.mark.parametrize("pages", ["small", "huge"])
def test_a_slow_leak_stands_out_from_churn(shared_daemon, python, pages, tmp_path):
    view = record_memory(shared_daemon, python, tmp_path / "a.pb.gz", "leak", pages)
    kept, transient = view("top"), view("top", "--memory=transient")
    assert sum(row["total_weight"] for row in rows(kept, "leak")) == pytest.approx(10 * MIB, rel=0.25)
    assert sum(row["total_weight"] for row in rows(kept, "churn")) < 2 * MIB
    assert rows(transient, "churn")[0]["total_weight"] == pytest.approx(400 * MIB, rel=0.05)


@on_both_ends
def test_what_the_allocators_give_back_is_not_kept(shared_daemon, python, tmp_path):
    """Through arenas, the heap's break and mremap, in pieces of the leak's own size."""
    kept = record_memory(shared_daemon, python, tmp_path / "a.pb.gz", "allocators")("top")
    assert rows(kept, "fill_new_mapping")[0]["total_weight"] == pytest.approx(64 * MIB, rel=0.05)
    assert (
        sum(row["total_weight"] for name in ("reallocate", "serialize") for row in rows(kept, name))
        < 24 * MIB
    )


def mebibytes(report, name):
    return sum(row["total_weight"] for row in rows(report, name)) / MIB


def test_small_gains_between_sleeps_go_to_their_own_lines(shared_daemon, tmp_path):
    kept = record_memory(shared_daemon, oldest_and_newest()[-1], tmp_path / "a.pb.gz", "turns")("top")
    assert mebibytes(kept, "take_little") == pytest.approx(40, abs=4)
    assert mebibytes(kept, "take_much") == pytest.approx(120, abs=4)


def test_pages_that_are_lost_are_no_gains(shared_daemon, tmp_path):
    view = record_memory(shared_daemon, oldest_and_newest()[-1], tmp_path / "a.pb.gz", "file")
    reports = view("top"), view("top", "--memory=transient")
    assert sum(mebibytes(report, "shrink") for report in reports) < 2
    # Before 6.2 a copy and the page that it replaces reach the count together, and cancel out.
    copied = 0 if os.uname().release.startswith("6.1.") else 64
    assert sum(mebibytes(report, "copy_pages") for report in reports) == pytest.approx(copied, abs=3)


def test_gains_amid_reclaim_go_to_their_faults(shared_daemon, tmp_path):
    kept = record_memory(shared_daemon, oldest_and_newest()[-1], tmp_path / "a.pb.gz", "reclaim")("top")
    assert mebibytes(kept, "reclaim") < 1
    assert mebibytes(kept, "touch") == pytest.approx(32, abs=2)


def test_the_title_names_no_child_with_its_parents_pid(shared_daemon, scene):
    process = scene(sys.executable, "fight", 1)
    record = ["record", process.pid, "--mode=wall", "--duration=100ms"]
    assert shared_daemon.json(*record)["title"] == f"waiting.py (PID {process.pid})"
    assert shared_daemon.json(*record, "--children")["title"] == f"PID {process.pid} and its descendants"
