"""What sampling at 99 Hz costs: each profiler, on the same running program."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import profilers
import targets
from meters import cost_during
from profilers import Smolder, open_telemetry
from rig import SECONDS, show, show_peer
from sandbox import Sandbox

ATTACHING_PEERS = ((profilers.austin, 10), (profilers.py_spy, 100))


def steady_cost(profiler, seconds):
    """After a warm-up as long. None if the profiler gave up."""
    time.sleep(seconds)
    if profiler.process.poll() is None:
        return cost_during(profiler.pid, lambda: time.sleep(seconds))


def daemon_costs(daemons):
    """Over the same seconds, so that both meet the same program and the same noise. None without stacks."""
    with contextlib.ExitStack() as running, ThreadPoolExecutor() as threads:
        for daemon in daemons:
            running.enter_context(daemon)
        costs = list(threads.map(lambda daemon: steady_cost(daemon, 2 * SECONDS), daemons))
        return [
            cost if daemon.collected(targets.MARK) else None
            for daemon, cost in zip(daemons, costs, strict=True)
        ]


def compare(start_target, peers=ATTACHING_PEERS):
    with Sandbox() as sandbox:
        target = start_target(sandbox)
        ours, *others = daemon_costs(list(filter(None, [Smolder(sandbox), open_telemetry(sandbox)])))
        assert ours, "Smolder collected no stacks"
        show("Smolder", ours.total_us, "µs/s", str(ours))
        for theirs in others:
            if theirs:
                show_peer("OpenTelemetry", theirs.total_us, ours.total_us, "µs/s", 5, str(theirs))
            else:
                print("  OpenTelemetry collected no Python stacks")
        for attach, factor in peers:
            if profiler := attach(sandbox, target):
                # These do the same at every sample, with no periodic work to wait for.
                theirs = steady_cost(profiler, SECONDS / 4)
                if profiler.collected(targets.MARK) and theirs:
                    show_peer(profiler.name, theirs.total_us, ours.total_us, "µs/s", factor)
                else:
                    print(f"  {profiler.name} collected no stacks: {profiler.last_words()!r}")


def bench_python38():
    """50 frames on changing paths, CPython 3.8"""
    compare(lambda sandbox: targets.program(sandbox, targets.python(3, 8), "deep"))


def bench_python312():
    """50 frames on changing paths, CPython 3.12"""
    compare(lambda sandbox: targets.program(sandbox, targets.python(3, 12), "deep"))


def bench_python315():
    """50 frames on changing paths, CPython 3.15"""
    peers = [*ATTACHING_PEERS, (profilers.standard_sampler, 20)]
    compare(lambda sandbox: targets.program(sandbox, targets.python(3, 15), "deep"), peers)


def bench_django():
    """Django under gunicorn, two workers at full load"""
    compare(targets.django)


def bench_pandas():
    """pandas and numpy"""
    compare(lambda sandbox: targets.program(sandbox, targets.python_with("pandas"), "pandas"))


def bench_threads():
    """200 threads that work and sleep"""
    compare(targets.many_threads)


def bench_churn():
    """one short Python process after another"""
    compare(targets.churn)


def bench_pyperformance():
    """seven programs of pyperformance"""
    compare(targets.pyperformance)
