"""The share of whole stacks in real programs, from their first instant, as `smolder status` reports it."""

import json
import subprocess
import time

import targets
from profilers import Smolder
from rig import SECONDS, show, verdict
from sandbox import Sandbox


def count_whole_stacks(start_target):
    with Sandbox() as sandbox, Smolder(sandbox, 499) as daemon:
        target = start_target(sandbox)
        time.sleep(SECONDS)
        assert target.poll() is None, "the program ended early"
        stacks = json.loads(daemon.ask("status", "--json"))["stacks"]
    for kind, least in ("python", 99.9), ("native", 99):
        share = 100 * stacks[f"{kind}_whole"] / stacks[kind]
        note = f"{verdict(share >= least, f'at least {least}%')}; {stacks[f'{kind}_whole']} of {stacks[kind]}"
        show(f"whole {kind} stacks", share, "%", note)


def with_package(package):
    """With the libraries' own thread pools, which the other benchmarks turn off."""
    python = targets.python_with(package)
    count_whole_stacks(
        lambda sandbox: sandbox.start(python, targets.PROGRAM, package, stdout=subprocess.DEVNULL)
    )


def bench_django():
    """Django under gunicorn"""
    count_whole_stacks(lambda sandbox: targets.django(sandbox).process)


def bench_fastapi():
    """FastAPI with uvloop"""
    with_package("fastapi")


def bench_pandas():
    """pandas, with the OpenBLAS of numpy's wheel"""
    with_package("pandas")


def bench_torch():
    """PyTorch on the CPU"""
    with_package("torch")
