"""Three hosts push to a real Pyroscope, through an outage. Collected only when PYROSCOPE names the binary."""

import contextlib
import os
import subprocess
import time
from collections import Counter

from fleet import Pyroscope, fetch, listening, parse_metrics
from harness import WORKLOADS, wait_until

__test__ = bool(os.environ.get("PYROSCOPE"))
OUTAGE_SECONDS = 120


def work(daemon):
    command = ["/usr/bin/python3", WORKLOADS / "spinning.py"]
    daemon.start(*command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL).communicate("0.2\n")


def self_samples(daemon):
    counts = Counter()
    for function in daemon.json("top", "--all", "--frames", "all")["functions"]:
        counts[function["name"]] += function["self"]
    return +counts


def await_delivery(daemons, pushers):
    def accepted(pusher):
        metrics = parse_metrics(fetch(f"{pusher.url}/metrics")[1].decode())
        return metrics['smolder_push_samples_total{result="accepted"}']

    sampled = [self_samples(daemon).total() for daemon in daemons]
    for daemon in daemons:
        daemon.ask(request="close_window")
    wait_until(lambda: list(map(accepted, pushers)) == sampled, "the pushers to catch up", 120)


def test_totals_equal_top_after_an_outage(start_daemon, tmp_path):
    server = Pyroscope(os.environ["PYROSCOPE"], tmp_path)
    daemons = [start_daemon("--frequency", 999) for _ in range(3)]
    with contextlib.ExitStack() as started:
        with server.up():
            pushers = []
            for number, daemon in enumerate(daemons):
                options = ["--label", f"host=h{number}", "--state-dir", tmp_path / f"h{number}"]
                options += ["--url", server.url, "--frames", "all", "--max-stacks", 5]
                pushers.append(started.enter_context(listening(daemon, "push", *options)))
                work(daemon)
            await_delivery(daemons, pushers)
        back_at = time.monotonic() + OUTAGE_SECONDS
        while time.monotonic() < back_at:
            for daemon in daemons:
                work(daemon)
            time.sleep(max(0, min(20, back_at - time.monotonic())))
        with server.up():
            await_delivery(daemons, pushers)
            for number, daemon in enumerate(daemons):
                # Without a service, a query finds only what the server has compacted.
                selector = f'{{service_name="spinning.py", host="h{number}"}}'
                assert server.self_samples(selector) == self_samples(daemon)
