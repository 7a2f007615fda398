"""`smolder flame` beside inferno-flamegraph, whose path is in INFERNO_FLAMEGRAPH."""

import random
import tempfile
from pathlib import Path

import rig
from harness import BUILD


def python_labels(count):
    return [
        f"Class{index % 97}.method_{index} (/srv/lib/python3.12/site-packages/package{index % 23}"
        f"/module_{index % 401}.py:{index % 900 + 1})"
        for index in range(count)
    ]


def program_stacks(numbers):
    """Walks of a call graph in which a few callees take most calls, as in a real program."""
    labels = python_labels(5000)
    callees = [[numbers.randrange(len(labels)) for _ in range(8)] for _ in labels]
    while True:
        stack = [0]
        for _ in range(numbers.randint(8, 40)):
            stack.append(callees[stack[-1]][min(int(numbers.expovariate(1.6)), 7)])
        yield [labels[function] for function in stack]


def scattered_stacks(numbers):
    """Short names, and next to nothing shared: the most nodes for each byte of the file."""
    while True:
        yield ["main", *(f"f{numbers.randrange(2000)}" for _ in range(numbers.randint(5, 30)))]


def line_stacks(numbers):
    """Frames that name the line being run, as py-spy writes them. Smolder merges them by function."""
    while True:
        functions = (numbers.randrange(500) for _ in range(numbers.randint(5, 25)))
        yield [f"call_{each} (module_{each % 40}.py:{numbers.randrange(1, 30)})" for each in functions]


def flat_stacks(numbers):
    """Shallow stacks that each end in a name of their own."""
    while True:
        yield [
            "main",
            f"group_{numbers.randrange(200)}",
            f"leaf_{numbers.getrandbits(32):x} (generated.py:1)",
        ]


SHAPES = {"program": program_stacks, "scattered": scattered_stacks, "lines": line_stacks, "flat": flat_stacks}


def write_folded(path, shape, count):
    numbers = random.Random(1)
    lines = {}
    for stack in shape(numbers):
        lines[";".join(stack)] = int(numbers.paretovariate(1.2))
        if len(lines) == count:
            break
    with path.open("w") as file:
        file.writelines(f"{stack} {samples}\n" for stack, samples in lines.items())


def compare(shape, count, factor):
    inferno = rig.peer("INFERNO_FLAMEGRAPH", "inferno-flamegraph")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "stacks.folded")
        write_folded(path, SHAPES[shape], count)
        rig.show("file", path.stat().st_size / 2**20, "MiB")
        ours = {}
        for kind in ("svg", "html"):
            ours[kind] = rig.time_command(BUILD / "smolder", "flame", path, "--format", kind)
            rig.show(f"smolder flame, {kind}", ours[kind].seconds * 1000, "ms")
            rig.show(f"smolder flame, {kind}, peak memory", ours[kind].peak_mib, "MiB")
        if inferno:
            theirs, svg = rig.time_command(inferno, path), ours["svg"]
            rig.show_peer("inferno-flamegraph", theirs.seconds * 1000, svg.seconds * 1000, "ms", factor)
            rig.show_peer(
                "inferno-flamegraph, peak memory", theirs.peak_mib, svg.peak_mib, "MiB", factor and 1
            )


def bench_program():
    """200,000 distinct stacks of a Python program."""
    compare("program", 200_000, factor=2)


def bench_scattered():
    """200,000 stacks of short random names."""
    compare("scattered", 200_000, factor=2)


def bench_lines():
    """200,000 stacks with the lines being run."""
    compare("lines", 200_000, factor=2)


def bench_flat():
    """200,000 shallow stacks with as many distinct names."""
    compare("flat", 200_000, factor=2)


def bench_small():
    """2,000 distinct stacks of a Python program."""
    compare("program", 2000, factor=None)
