"""Holds sampled stacks against those that CPython reports through workloads/stacks/spinning.py."""

import json
import subprocess
from collections import defaultdict

from harness import WORKLOADS

STACKS = WORKLOADS / "stacks"


def finish(process):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return output


def run(daemon, *command, **options):
    """Returns the PID and the output."""
    process = daemon.start(*command, stdout=subprocess.PIPE, **options)
    return process.pid, finish(process)


def python_stacks(daemon, *target):
    return daemon.stacks(*target, "--frames", "python", "--by", "line")


def callers_of_spin(stacks):
    """The stacks above `spin`, for the samples taken while it burns."""
    found = set()
    for stack in stacks:
        names = [frame.split(" ")[0] for frame in stack]
        if "burn" in names:
            found.add(stack[: names.index("burn") - 1])
    return found


def reported(output):
    """Maps each PID to the stacks that it reported."""
    stacks = defaultdict(set)
    for line in output.splitlines():
        report = json.loads(line)
        stacks[report["pid"]].add(tuple(report["stack"]))
    assert stacks
    return stacks


def assert_true_stacks(daemon, output, pid=None):
    """Every reported stack was sampled, and no other. `pid` is for a process in a namespace of its own."""
    for own_pid, expected in reported(output).items():
        assert callers_of_spin(python_stacks(daemon, pid or own_pid)) == expected


def share_under(stacks, name):
    inside = sum(count for stack, count in stacks.items() if any(f.startswith(name + " ") for f in stack))
    return inside / sum(stacks.values())
