"""`top` on saved pprof files, against `go tool pprof -top`."""

import itertools
import random
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD
from rig import peer, show, show_peer, time_command
from saved_profiles import python, save


def random_stacks(count, function_count, depth):
    """Each stack branches off an earlier one, as those of a real program do."""
    numbers = random.Random(1)
    frames = [
        python(
            f"Class{number % 97}.method_{number}", f"/srv/app/module_{number % 400}.py", number, number + line
        )
        for number, line in itertools.product(range(1, function_count), (1, 2, 3))
    ]
    stacks = [numbers.choices(frames, k=depth)]
    while len(stacks) < count:
        shared = numbers.choice(stacks)[: numbers.randrange(depth // 4, depth)]
        stacks.append(shared + numbers.choices(frames, k=numbers.randrange(1, 12)))
    return [(stack, numbers.randrange(1, 50)) for stack in stacks]


def compare(label, samples, factor=None):
    with tempfile.TemporaryDirectory() as directory:
        path = save(Path(directory) / "profile.pb.gz", samples)
        ours = time_command(BUILD / "smolder", "top", path)
        show(
            f"Smolder, {label}",
            1000 * ours.seconds,
            "ms",
            f"{1000 * ours.cpu_seconds:,.0f} ms of CPU, {ours.peak_mib:.0f} MiB",
        )
        if go := peer("GO", "go"):
            # The program itself, without the time that `go tool` takes to find it.
            pprof = subprocess.check_output([go, "tool", "-n", "pprof"], text=True).strip()
            theirs = time_command(pprof, "-top", "-symbolize=none", path, repeat=3)
            note = f"{1000 * theirs.cpu_seconds:,.0f} ms of CPU, {theirs.peak_mib:.0f} MiB"
            show_peer(
                f"go tool pprof -top, {label}", 1000 * theirs.seconds, 1000 * ours.seconds, "ms", factor, note
            )


def bench_large():
    """200,000 stacks of 10,000 functions"""
    compare("200,000 stacks", random_stacks(200_000, 10_000, 80), 5)


def bench_small():
    """1,000 stacks of 500 functions"""
    compare("1,000 stacks", random_stacks(1000, 500, 40), 2)
