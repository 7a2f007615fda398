"""History under a real daemon: restarts, crashes, a full disk, and `ps` and `status`."""

import contextlib
import os
import random
import sqlite3
import subprocess
import time

from clients import ask, sample_count, spin, start_spinner
from conftest import require
from harness import wait_until

# `KILL_ROUNDS=50` is the long form.
KILL_ROUNDS = int(os.environ.get("KILL_ROUNDS", 3))


def test_ps_shows_live_processes_and_then_exited_ones(daemon):
    spinner = spin(start_spinner(daemon, user=1234), 0.3)
    [live] = daemon.json("ps")["processes"]
    assert (live["pid"], live["parent"], live["uid"]) == (spinner.pid, os.getpid(), 1234)
    assert live["live"] and live["name"] == "spinning.py" and live["python"].startswith("3.")
    assert 0.2e9 < live["gil_ns"] <= live["cpu_ns"] <= 1100 * live["elapsed_us"]
    heading, row = daemon.smolder("ps").stdout.splitlines()
    assert dict(zip(heading.split(), row.split(), strict=False))["PYTHON"] == live["python"]

    spinner.communicate()
    wait_until(lambda: not daemon.json("ps")["processes"], "the exit to be seen")
    [exited] = daemon.json("ps", "--since", "1h")["processes"]
    assert not exited["live"] and exited["ended_us"] > exited["started_us"] == live["started_us"]
    assert exited["samples"] == daemon.json("top", spinner.pid)["samples"] >= live["samples"]
    assert str(spinner.pid) in daemon.smolder("ps", "--since", "1h").stdout


def test_status_accounts_for_every_sample(daemon):
    spin(start_spinner(daemon)).communicate()
    status = daemon.json("status")
    samples = status["samples"]
    assert samples["taken"] == samples["kept"] + sum(samples["lost"].values())
    [counters] = daemon.ask(request="counters")["services"]
    assert sample_count(ask(daemon, "profile", all=True)) == counters["samples"] == samples["kept"] > 0
    assert status["history"]["state"] == "ok" and status["daemon"]["memory_bytes"] > 0
    assert str(daemon.state / "history.db") in daemon.smolder("status").stdout


def test_status_counts_the_start_in_both_cost_and_uptime(daemon):
    """Most of a new daemon's CPU time went into loading its programs, on one thread."""
    status = daemon.ask(request="status")
    assert status["daemon"]["cpu_ns"] < 1.5 * 1000 * (status["now_us"] - status["started_us"])


def test_a_pid_without_samples_gets_the_reason(daemon):
    other = daemon.start("sleep", "100")
    assert "not Python" in daemon.smolder("top", other.pid, check=False).stderr
    other.kill()
    other.wait()
    assert "gone" in daemon.smolder("top", other.pid, check=False).stderr


def test_a_clean_stop_loses_nothing_and_shows_as_a_gap(daemon):
    spinner = spin(start_spinner(daemon))
    before = daemon.stacks(spinner.pid)
    daemon.stop()
    down_us = time.time() * 1e6
    daemon.launch()
    after = daemon.stacks(spinner.pid)
    assert before and all(after[stack] >= count for stack, count in before.items())
    [(since_us, until_us)] = ask(daemon, "profile", pid=spinner.pid)[-1]["gaps"]
    assert since_us < down_us < until_us
    spin(spinner)
    assert sum(daemon.stacks(spinner.pid).values()) > sum(after.values())


def read_windows(daemon, after):
    """Maps the cursor of each written window to its samples."""
    windows = {}
    while (parts := ask(daemon, "window", after=after))[-1]["cursor"] != after:
        after = parts[-1]["cursor"]
        windows[after] = sample_count(parts)
    return windows


def test_kill_leaves_every_written_window(daemon):
    numbers = random.Random(1)
    print(1000, file=start_spinner(daemon).stdin, flush=True)
    written = {}

    def close_and_read():
        daemon.ask(request="close_window")
        new = read_windows(daemon, max(written, default=0))
        written.update(new)
        return any(new.values())

    for _ in range(KILL_ROUNDS):
        wait_until(close_and_read, "a window with samples")
        # The signal comes while these are being written.
        for _ in range(numbers.randrange(1, 10)):
            daemon.ask(request="close_window")
        daemon.process.kill()
        daemon.process.wait()
        history = daemon.launch().ask(request="status")["history"]
        assert (history["state"], history["set_aside"]) == ("ok", [])
    assert written.items() <= read_windows(daemon, 0).items()
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.state / "history.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_full_disk_stops_neither_sampling_nor_queries(daemon):
    def history():
        daemon.ask(request="close_window")
        return daemon.ask(request="status")["history"]

    daemon.stop()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", daemon.state], check=False)
    require(mounted.returncode == 0, "cannot mount a small file system")
    filler = daemon.state / "filler"
    try:
        # The disk fills under a running daemon, and is still full when the next one starts.
        daemon.launch()
        with contextlib.suppress(OSError):
            filler.write_bytes(bytes(2 << 20))
        for restarts in (True, False):
            spinner = spin(start_spinner(daemon))
            wait_until(lambda: history()["state"] == "failing", "a write to fail")
            assert "cannot be written" in daemon.smolder("status").stdout
            count = daemon.json("top", spinner.pid)["samples"]
            assert count > 0
            if restarts:
                daemon.stop()
                daemon.launch()
        filler.unlink()
        wait_until(lambda: history()["state"] == "ok", "writing to resume")
        daemon.stop()
        assert daemon.launch().json("top", spinner.pid)["samples"] >= count
        assert history()["set_aside"] == []
    finally:
        subprocess.run(["umount", "--lazy", daemon.state], check=True)
