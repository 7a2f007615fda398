"""The cost of looking at sleeping threads: wall mode and `dump`, on 200 threads, with the daemon running."""

import os
import statistics
import subprocess
import time

import profilers
import targets
from harness import BUILD, parse_folded
from meters import cost_during
from profilers import FREQUENCY_HZ, Smolder
from rig import SECONDS, peer, show, show_peer
from sandbox import Sandbox


def thread_samples(path):
    return sum(count for stack, count in parse_folded(path.read_text()).items() if targets.MARK in str(stack))


def bench_wall():
    """`record --mode wall`, the client and the daemon together"""
    seconds = SECONDS / 2
    with Sandbox() as sandbox:
        target = targets.many_threads(sandbox)
        output = sandbox.directory / "wall.folded"
        with Smolder(sandbox) as daemon:
            flags = ["--mode=wall", f"--frequency={FREQUENCY_HZ}", f"--duration={seconds}s", "-o", output]
            daemon.ask("dump", target.pid)  # Reads the symbols, as a daemon in service has long done.
            before = os.times()
            cost = cost_during(daemon.pid, lambda: daemon.ask("record", target.pid, *flags))
            after = os.times()
        client_seconds = sum(after[2:4]) - sum(before[2:4])
        ours = cost.total_us + 10**6 * client_seconds / (after.elapsed - before.elapsed)
        samples = thread_samples(output)
        assert samples, "Smolder collected no stacks"
        show("Smolder", ours, "µs/s", f"{samples / seconds:,.0f} stacks a second")
        if spy := profilers.py_spy(sandbox, target, "--idle"):
            theirs = cost_during(spy.pid, lambda: time.sleep(seconds))
            assert spy.collected(targets.MARK), spy.log.read_text()
            note = f"{thread_samples(spy.output) / seconds:,.0f} stacks a second"
            show_peer(spy.name, theirs.total_us, ours, "µs/s", 10, note)


def milliseconds_to_dump(sandbox, *command):
    def once():
        started = time.perf_counter()
        stacks, _ = sandbox.start(*command, stdout=subprocess.PIPE).communicate()
        assert targets.MARK in stacks, f"{command} printed no stacks"
        return 1000 * (time.perf_counter() - started)

    return statistics.median(once() for _ in range(7))


def bench_dump():
    """`dump`, from the command's start to its end"""
    for label, start in [
        ("1 thread", lambda sandbox: targets.program(sandbox, targets.python(3, 12), "deep")),
        ("200 threads", targets.many_threads),
    ]:
        with Sandbox() as sandbox, Smolder(sandbox) as daemon:
            pid = start(sandbox).pid
            ours = milliseconds_to_dump(sandbox, BUILD / "smolder", "dump", "--socket", daemon.socket, pid)
            show(f"Smolder, {label}", ours, "ms")
            if spy := peer("PY_SPY", "py-spy"):
                theirs = milliseconds_to_dump(sandbox, spy, "dump", "--native", f"--pid={pid}")
                show_peer(f"py-spy dump --native, {label}", theirs, ours, "ms", 2)
