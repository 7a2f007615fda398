"""What history costs: CPU time a sample, room on disk, and the time of long queries."""

import contextlib
import tempfile

from clients import generate_history
from harness import BUILD, Daemon
from rig import show, show_peer, time_command, verdict

SHAPES = {"20 stacks": 20, "20,000 stacks": 20_000, "every stack new": 0}
WINDOWS_A_DAY = 8640


@contextlib.contextmanager
def serving(hours, stacks):
    """A daemon with a generated history: one busy core, four workers, 60 frames."""
    with contextlib.closing(Daemon("--retention", "8d")) as daemon:
        daemon.until_us = generate_history(daemon.state, "--hours", hours, "--stacks", stacks)["until_us"]
        daemon.store_bytes = (daemon.state / "history.db").stat().st_size
        yield daemon.launch()


def bench_writing():
    """CPU time a sample of 60 frames, from the sink to the disk, with the merges of an hour"""
    for label, stacks in SHAPES.items():
        with tempfile.TemporaryDirectory() as state:
            cost = generate_history(state, "--hours", 1.1, "--stacks", stacks)
        sink_us, writer_us = (cost[part] / cost["samples"] / 1000 for part in ("sink_ns", "writer_ns"))
        show(label, sink_us + writer_us, "µs", f"{sink_us:.2f} µs on the main thread")


def bench_disk():
    """A day of history, against its windows as gzipped pprof (from 24 of them)"""
    for label in ("20 stacks", "20,000 stacks"):
        with serving(24, SHAPES[label]) as daemon:
            path = daemon.directory / "window.pb.gz"
            sizes = []
            for hour in range(24):
                since = (daemon.until_us // 10_000_000 - 360 * hour - 10) * 10
                span = ["--since", f"@{since + 1}", "--until", f"@{since + 9}"]
                daemon.smolder("export", "--service", "shop", *span, "-o", path)
                sizes.append(path.stat().st_size)
            ours = daemon.store_bytes / 2**20
            show(f"Smolder, {label}", ours, "MiB")
            show_peer(f"pprof, {label}", sum(sizes) / len(sizes) * WINDOWS_A_DAY / 2**20, ours, "MiB", 5)


def bench_queries():
    """A service's flame graph over an hour and over a week, with 20,000 stacks"""
    with serving(7 * 24, SHAPES["20,000 stacks"]) as daemon:
        show("The store", daemon.store_bytes / 2**20, "MiB")
        flame = [BUILD / "smolder", "--socket", daemon.socket, "flame", "-o", daemon.directory / "flame.svg"]
        for label, target in (("service", ["--service", "shop"]), ("one worker", [5_000_000])):
            hour = 1000 * time_command(*flame, *target, "--since", "1h").seconds
            week = 1000 * time_command(*flame, *target, "--since", "7d").seconds
            show(f"1 hour, {label}", hour, "ms")
            show(f"7 days, {label}", week, "ms", verdict(week <= 5 * hour, "at most 5 x the hour"))
