"""What a profile of workload.py must show, on any kernel and architecture."""

import re
from pathlib import Path

WORKLOAD = Path(__file__).resolve().with_name("workload.py")
PYTHON = "/usr/bin/python3"


def matching(stacks, *frames):
    """The samples whose stack has frames that begin with these patterns, in this order."""

    def matches(stack):
        rest = iter(stack)
        return all(any(re.match(pattern, frame) for frame in rest) for pattern in frames)

    return sum(count for stack, count in stacks.items() if matches(stack))


def check_stacks(stacks, cpu_seconds):
    """Takes stacks exported with `--frames all --by line`."""
    python = [r"<module> \(\S*workload.py:19\)", r"work \(\S*:16\)", r"squeeze \(\S*:10\)"]
    in_squeeze = matching(stacks, "squeeze")
    found = {
        "samples": in_squeeze >= 0.5 * 99 * cpu_seconds,
        "Python frames and lines": matching(stacks, *python) >= 0.97 * in_squeeze,
        "C root": matching(stacks, "__libc_start_main", "Py_BytesMain", *python) >= 0.9 * in_squeeze,
        "C between Python": matching(stacks, python[1], r".* \(python3", python[2]) >= 0.9 * in_squeeze,
        "library": matching(stacks, *python, r"deflate \(libz") >= 0.4 * in_squeeze,
        "kernel": matching(stacks, *python, r"getrandom \(libc", r"\w*sys_getrandom_\[k\]") > 0,
    }
    busiest = sorted(stacks.items(), key=lambda item: -item[1])[:8]
    assert all(found.values()), (found, in_squeeze, busiest)
