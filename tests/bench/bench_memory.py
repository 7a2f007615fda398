"""A profiler's memory on a crowded host: anonymous resident memory plus BPF maps."""

import itertools
import json

import targets
from harness import interpreters, wait_until
from meters import memory_mib
from profilers import Smolder, open_telemetry
from rig import show_limit, show_peer
from sandbox import Sandbox


def compare(packages, family_size, limit_mib, factor=None):
    """Starts 100 programs of `family_size` processes, which work until sampled and then sleep."""
    programs = [(targets.python_with(package), package, 0.5 / family_size) for package in packages]
    plain = itertools.cycle(each.path for each in interpreters() if each.version >= (3, 8))
    programs += [(next(plain), "deep", 0.03) for _ in range(100 - len(programs))]
    with Sandbox() as sandbox, Smolder(sandbox) as ours:
        # Memory does not depend on timing, so both watch the same run.
        theirs = open_telemetry(sandbox)
        flags = ["--stay", f"--processes={family_size}"]
        for python, kind, seconds in programs:
            target = targets.launch(sandbox, python, kind, f"--cpu-seconds={seconds}", *flags)
            target.wait_until_ready(family_size)
        # Read before any query: its answer is not part of the standing cost.
        anonymous, maps = memory_mib(ours.pid)
        assert ours.collected(targets.MARK, *packages)
        seen = len(json.loads(ours.ask("ps", "--json"))["processes"])
        assert seen >= 100 * family_size, f"Smolder saw only {seen} processes"
        show_limit(f"Smolder ({maps:.1f} in maps)", anonymous + maps, "MiB", limit_mib)
        if theirs:
            wait_until(lambda: theirs.collected(targets.MARK), "Python stacks from OpenTelemetry")
            parts = memory_mib(theirs.pid)
            show_peer(f"OpenTelemetry ({parts[1]:.1f} in maps)", sum(parts), anonymous + maps, "MiB", factor)


def bench_hundred():
    """100 Python processes of every version here, five with numpy and pandas"""
    compare(["pandas"] * 5, family_size=1, limit_mib=32, factor=5)


def bench_thousand():
    """1,000 processes in 100 families, five with pandas and one with PyTorch"""
    compare(["pandas"] * 5 + ["torch"], family_size=10, limit_mib=64)
