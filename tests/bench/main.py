"""Runs the benchmarks: every function bench_ROW of every module bench_SUBJECT.py beside this file.

    make bench                           everything
    make bench BENCH='cost memory.many'  the subject cost, and one row of the subject memory
    make bench BENCH=--list              the rows, and what each measures

BENCH_SECONDS sets how long a steady state is measured. Peers' paths come from variables, and the closing
lines name those that were absent. For the cost of sampling they are:

    AUSTIN, PY_SPY, WRK          looked for on PATH if not set
    OTEL_PROFILER                the OpenTelemetry eBPF profiler, with pid_namespace_translation on
    PANDAS_PYTHON, TORCH_PYTHON  interpreters that have those packages
    SMOLDER_TEST_PYTHONS         globs for more interpreters; the rows want 3.8, 3.12 and 3.15
"""

import importlib
import sys
import time
import traceback
from pathlib import Path

import rig


def rows(wanted):
    subjects = {name.split(".")[0] for name in wanted}
    for path in sorted(Path(__file__).parent.glob("bench_*.py")):
        subject = path.stem.removeprefix("bench_")
        if wanted and subject not in subjects:
            continue
        for name, function in vars(importlib.import_module(path.stem)).items():
            row = f"{subject}.{name.removeprefix('bench_')}"
            if name.startswith("bench_") and (not wanted or subject in wanted or row in wanted):
                yield row, function


def main(arguments):
    wanted = set(arguments) - {"--list"}
    chosen = dict(rows(wanted))
    if unknown := wanted - set(chosen) - {row.split(".")[0] for row in chosen}:
        sys.exit(f"no such benchmark: {', '.join(sorted(unknown))}; BENCH=--list names them")
    sys.stdout.reconfigure(line_buffering=True)
    failed = []
    started = time.monotonic()
    for row, function in chosen.items():
        print(f"{row}: {(function.__doc__ or '').partition(chr(10))[0]}")
        if "--list" in arguments:
            continue
        try:
            function()
        except rig.Skip as reason:
            print(f"  skipped: {reason}")
        except Exception:
            traceback.print_exc()
            failed.append(row)
        print()
    if "--list" not in arguments:
        print(f"{rig.machine()}; {time.monotonic() - started:.0f} s in all")
    if rig.absent_peers:
        print("Absent peers, by variable:", ", ".join(sorted(rig.absent_peers)))
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
