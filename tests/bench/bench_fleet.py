"""What `push` and `serve` cost a host, and Smolder's flame graph against Pyroscope's."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from clients import generate_history
from fleet import Pyroscope, StandIn, fetch, listening
from harness import BUILD, Daemon
from meters import cpu_ns, read_fields
from rig import need, peer, show, show_peer, time_command

SHAPES = {"20 stacks": 20, "20,000 stacks": 20_000}
SCRAPES = 200


@contextlib.contextmanager
def host(hours, stacks, *options):
    """A generated history of one busy core, with 60 frames a stack, and a scratch folder."""
    with contextlib.closing(Daemon()) as daemon, tempfile.TemporaryDirectory() as folder:
        generate_history(daemon.state, "--hours", hours, "--stacks", stacks, *options)
        yield daemon.launch(), Path(folder)


def push_command(daemon, url, folder):
    options = ["--once", "--since", "1h", "--url", url, "--state-dir", folder]
    return BUILD / "smolder", "--socket", daemon.socket, "push", *options


def show_push(label, seconds, stacks, answer, *options):
    with host(seconds / 3600, stacks, *options) as (daemon, folder), StandIn(answer) as server:
        before_ns = cpu_ns(daemon.process.pid)
        timing = time_command(*push_command(daemon, server.url, folder), repeat=1)
        show(f"{label}: sent", sum(map(len, server.accepted)) / seconds, "B/s")
        show(f"{label}: pusher", timing.cpu_seconds * 1e6 / seconds, "µs/s", f"{timing.peak_mib:.0f} MiB")
        show(f"{label}: daemon", (cpu_ns(daemon.process.pid) - before_ns) / 1000 / seconds, "µs/s")


def bench_push():
    """Bytes and CPU time for each second of one busy core, from a backlog of 15 minutes"""
    for label, stacks in SHAPES.items():
        show_push(label, 900, stacks, lambda body: 200)


def bench_parallel():
    """The same from 5 minutes of 16 services. Only a slow server gets several requests at once."""
    sixteen = ["--workers", 16, "--services", 16]
    show_push("a quick server", 300, 20_000, lambda body: 200, *sixteen)
    show_push("a slow server", 300, 20_000, lambda body: time.sleep(0.25) or 200, *sixteen)


def bench_serve():
    """Bytes and CPU time of a scrape with ten functions and no new window"""
    with host(0.1, 20_000) as (daemon, folder):
        (folder / "token").write_text("token")
        with listening(daemon, "serve", "--token-file", folder / "token") as serve:
            url, pids = f"{serve.url}/metrics?token=token", {"serve": serve.pid, "daemon": daemon.process.pid}
            show("reply", len(fetch(url)[1]), "B")
            before_ns = {name: cpu_ns(pid) for name, pid in pids.items()}
            assert all(fetch(url)[0] == 200 for _ in range(SCRAPES))
            for name, pid in pids.items():
                show(name, (cpu_ns(pid) - before_ns[name]) / 1000 / SCRAPES, "µs")
            show("serve's memory", int(read_fields(f"/proc/{serve.pid}/status")["RssAnon"].split()[0]), "KiB")


def bench_flame():
    """The flame graph of a service's last 55 minutes; Pyroscope refuses what is an hour old"""
    program = need(peer("PYROSCOPE"), "PYROSCOPE does not name the server")
    with host(55 / 60, 20_000) as (daemon, folder), Pyroscope(program, folder).up() as server:
        time_command(*push_command(daemon, server.url, folder), repeat=1)
        samples = daemon.json("top", "--service", "shop", "--since", "1h")["samples"]
        assert server.self_samples('{service_name="shop"}').total() == samples
        time.sleep(60)  # For it to compact what it took.
        theirs = []
        for _ in range(5):
            started = time.perf_counter()
            server.flame_graph('{service_name="shop"}', max_nodes=0)
            theirs.append(time.perf_counter() - started)
        command = ["flame", "--service", "shop", "--since", "1h", "-o", folder / "flame.html"]
        ours_ms = time_command(BUILD / "smolder", "--socket", daemon.socket, *command).seconds * 1000
        show("smolder flame", ours_ms, "ms")
        show_peer("Pyroscope's query", statistics.median(theirs) * 1000, ours_ms, "ms", 2, "8,192 nodes")
