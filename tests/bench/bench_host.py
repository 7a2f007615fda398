"""What the daemon does to a host: at its start, with no Python, under load, and to speed."""

import contextlib
import ctypes
import json
import math
import os
import platform
import statistics
import struct
import subprocess
import time

import targets
from harness import BUILD, wait_until
from meters import closing, cost_during
from profilers import FREQUENCY_HZ, Smolder, open_telemetry
from rig import SECONDS, show, show_limit, show_peer, verdict
from sandbox import Sandbox, checked, libc

PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}


def seconds_to_stack(profiler, *names):
    with profiler:
        wait_until(lambda: profiler.collected(*names), f"a PyTorch stack from {profiler.name}", timeout=120)
        return time.monotonic() - profiler.started


def bench_first_stack():
    """from the profiler's start to the first named stack of a running PyTorch program"""
    with Sandbox() as sandbox:
        targets.program(sandbox, targets.python_with("torch"), "torch")
        ours = seconds_to_stack(Smolder(sandbox), targets.MARK, "torch/nn", "at::native::")
        show("Smolder, with native names", ours, "s")
        # It leaves native names to a server. Frequent exports keep their interval out of its figure.
        if daemon := open_telemetry(sandbox, "-reporter-interval=100ms"):
            theirs = seconds_to_stack(daemon, targets.MARK, "torch/nn")
            show_peer("OpenTelemetry, with Python names alone", theirs, ours, "s", 2)


def settled_cost(profiler):
    time.sleep(1)
    return cost_during(profiler.pid, lambda: time.sleep(SECONDS))


def compare_without_python(busy_cores):
    with Sandbox() as sandbox:
        for _ in range(busy_cores):
            sandbox.start("sha256sum", "/dev/zero")
        with Smolder(sandbox) as daemon:
            ours = settled_cost(daemon)
        show("Smolder", ours.total_us, "µs/s", str(ours))
        show_limit("Smolder's wake-ups", ours.wake_ups, "/s", 1)
        if daemon := open_telemetry(sandbox):
            with daemon:
                theirs = settled_cost(daemon)
                wait_until(lambda: not busy_cores or daemon.collected("sha256sum"), "OpenTelemetry's stacks")
            show_peer("OpenTelemetry", theirs.total_us, ours.total_us, "µs/s", 5, str(theirs))
            show("OpenTelemetry's wake-ups", theirs.wake_ups, "/s")


def bench_idle():
    """an idle host with no Python"""
    compare_without_python(0)


def bench_busy():
    """every core busy, with no Python"""
    compare_without_python(os.cpu_count())


def cost_per_sample(sandbox, frequency_hz):
    with Smolder(sandbox, frequency_hz) as daemon:
        wait_until(lambda: daemon.collected(targets.MARK), "Python stacks")
        time.sleep(1)
        counts = []

        def watch():
            counts.append(daemon.samples())
            time.sleep(SECONDS)
            counts.append(daemon.samples())

        cost = cost_during(daemon.pid, watch)
    rate = (counts[1]["kept"] - counts[0]["kept"]) / SECONDS
    return cost.total_us / rate, rate, counts[1]["taken"] - counts[1]["kept"]


def bench_many_cores():
    """the samples of 64 busy cores, made by raising the rate"""
    cores = min(os.cpu_count(), 64)
    with Sandbox() as sandbox:
        for _ in range(cores):
            targets.program(sandbox, targets.python(3, 12), "deep")
        usual, rate, _ = cost_per_sample(sandbox, FREQUENCY_HZ)
        show(f"a sample, at {rate:,.0f} a second", usual, "µs")
        loaded, rate, lost = cost_per_sample(sandbox, FREQUENCY_HZ * 64 // cores)
        show(f"a sample, at {rate:,.0f} a second", loaded, "µs", verdict(loaded <= usual, "no higher"))
        show("samples lost", lost, "", verdict(lost == 0, "none"))


@contextlib.contextmanager
def bare_timer():
    """The interrupts that every perf_event profiler needs, with no program or buffer behind them."""
    software, size, cpu_clock = 1, 128, 0
    attributes = struct.pack("IIQQ", software, size, cpu_clock, 10**9 // FREQUENCY_HZ).ljust(size, b"\0")
    with contextlib.ExitStack() as events:
        for cpu in os.sched_getaffinity(0):
            arguments = map(ctypes.c_long, (-1, cpu, -1, 0))
            event = libc.syscall(PERF_EVENT_OPEN[platform.machine()], attributes, *arguments)
            events.enter_context(closing(checked(event)))
        yield


def slowdown(worker, condition, seconds):
    """In percent, with its 95% error. Short jobs with and without take turns, so that drift cancels."""

    def job_seconds():
        started = time.perf_counter()
        print(file=worker.stdin, flush=True)
        assert worker.stdout.readline() == "done\n"
        return time.perf_counter() - started

    def best_job_seconds():
        return min(job_seconds() for _ in range(3))

    changes = []
    end = time.monotonic() + seconds
    before = best_job_seconds()
    while len(changes) < 5 or time.monotonic() < end:
        with condition():
            during = best_job_seconds()
        after = best_job_seconds()
        changes.append(100 * (2 * during / (before + after) - 1))
        before = after
    return statistics.mean(changes), 2 * statistics.stdev(changes) / math.sqrt(len(changes))


def show_slowdown(percent, error, under):
    clear = abs(percent - under) > error
    outcome = verdict(percent < under, f"under {under}%") if clear else "too noisy to judge"
    show("slower by", percent, "%", f"± {error:.2f}; {outcome}")


def bench_fork():
    """a loop of fork and exec that is not Python"""
    loop = "while read _; do for _ in $(seq 200); do /bin/true; done; echo done; done"
    with Sandbox() as sandbox:
        worker = sandbox.start("sh", "-c", loop, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        show_slowdown(*slowdown(worker, lambda: Smolder(sandbox), 2 * SECONDS), under=1)
        # The clock's noise can hide so small a change; the daemon's own account cannot.
        with Smolder(sandbox) as daemon:
            sandbox.start("sh", "-c", "while :; do /bin/true; done")
            cost = cost_during(daemon.pid, lambda: time.sleep(SECONDS / 2))
        show("Smolder's cost, as a share of the loop's core", cost.total_us / 10**4, "%", f"{cost} µs/s")


@contextlib.contextmanager
def memory_recording(daemon, target):
    command = [BUILD / "smolder", "record", "--socket", daemon.socket, "--mode=memory", "--duration=0"]
    client = daemon.sandbox.start(*command, target.pid, stdout=subprocess.PIPE)
    wait_until(lambda: json.loads(daemon.ask("status", "--json"))["daemon"]["recordings"], "the recording")
    yield
    client.terminate()
    assert "grow" in client.communicate()[0], "Smolder collected no stacks"


def bench_memory_mode():
    """how much `record --mode memory` slows a program that does little but allocate"""
    with Sandbox() as sandbox, Smolder(sandbox) as daemon:
        target = targets.program(sandbox, targets.python(3, 12), "allocate", "--timed")
        show_slowdown(*slowdown(target.process, lambda: memory_recording(daemon, target), SECONDS), under=5)


def bench_slowdown():
    """how much longer a Python program takes from end to end, and the timer's share of that"""
    with Sandbox() as sandbox:
        worker = targets.program(sandbox, targets.python(3, 12), "deep", "--timed").process
        for label, condition in [
            ("with Smolder", lambda: Smolder(sandbox)),
            ("with the timer alone", bare_timer),
        ]:
            percent, error = slowdown(worker, condition, 1.5 * SECONDS)
            show(label, percent, "%", f"± {error:.2f}")
