"""What every benchmark shares: finding peers, timing commands and printing figures."""

import os
import platform
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SECONDS = float(os.environ.get("BENCH_SECONDS", 10))
absent_peers = set()


class Skip(Exception):
    """The row cannot run here, for this reason."""


def need(condition, reason):
    if not condition:
        raise Skip(reason)
    return condition


def peer(variable, program=None):
    """The path in the variable, else `program` on PATH, else None. The closing lines name absent peers."""
    path = shutil.which(os.environ.get(variable) or program or "")
    if not path:
        absent_peers.add(variable)
    return path


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{os.cpu_count()} x {model[1] if model else platform.machine()}, Linux {platform.release()}"


@dataclass
class Timing:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def time_once(command, **options):
    # A child's peak memory starts at its parent's, so a small program stands between the two.
    with tempfile.NamedTemporaryFile("r") as peak:
        measured = ["/usr/bin/time", "--format=%M", f"--output={peak.name}", *map(str, command)]
        started = time.perf_counter()
        process = subprocess.Popen(measured, **{"stdout": subprocess.DEVNULL, **options})
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode == 0, f"{command} exited with {process.returncode}"
        return Timing(seconds, usage.ru_utime + usage.ru_stime, int(peak.read()) / 1024)


def time_command(*command, repeat=5, **options):
    """The medians of several runs. Standard output is discarded unless `stdout` is given."""
    runs = [vars(time_once(command, **options)).values() for _ in range(repeat)]
    return Timing(*map(statistics.median, zip(*runs, strict=True)))


def show(label, value, unit, note=""):
    digits = 0 if isinstance(value, int) or abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    print(f"  {label:<44}{value:>12,.{digits}f} {unit:<6} {note}".rstrip())


def verdict(met, target):
    return f"{'met' if met else 'MISSED'}: {target}"


def show_limit(label, value, unit, at_most):
    """A figure of Smolder's, against a fixed target."""
    show(label, value, unit, verdict(value <= at_most, f"at most {at_most:g} {unit}"))


def show_peer(label, theirs, ours, unit, factor=None, note=""):
    """A peer's figure, where less is better. The target is that ours is at most 1/factor of it."""
    ratio = f"{theirs / ours:.1f} x Smolder's" if ours else ""
    target = verdict(ours * factor <= theirs, f"at least {factor:g} x") if factor else ""
    show(label, theirs, unit, "; ".join(filter(None, [ratio, target, note])))
