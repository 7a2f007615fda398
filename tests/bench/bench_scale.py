"""Every client command on a tiny job, a large one and ten times that. Times are CPU, with the daemon's."""

import contextlib
import os
import pty
import random
import subprocess
import tempfile
from pathlib import Path

from clients import generate_history
from fleet import StandIn, fetch, listening, running
from harness import BUILD, Daemon
from meters import cpu_ns, read_fields
from rig import time_once, verdict

# Sorting, and tables that outgrow the caches, cost a little more than ten times.
MAX_TIME_RATIO, MAX_MEMORY_RATIO = 15, 11
OTHER_FORMATS = "folded", "speedscope", "pstats"


def show_growth(jobs):
    """Each of three jobs maps a command's label to its CPU seconds and peak MiB."""
    print(f"  {'ms, MiB':<22}{'tiny':>14}{'1x':>14}{'10x':>14}{'10x / 1x':>14}")
    for label in jobs[0]:
        costs = [job[label] for job in jobs]
        time, memory = (large / usual for usual, large in zip(*costs[1:], strict=True))
        columns = "".join(f"{seconds * 1000:>9,.0f}{mib:>5,.0f}" for seconds, mib in costs)
        met = time <= MAX_TIME_RATIO and memory <= MAX_MEMORY_RATIO
        print(f"  {label:<22}{columns}{time:>9.1f}{memory:>5.1f}  {verdict(met, 'linear')}")


def run(*arguments, **options):
    timing = time_once([BUILD / "smolder", *arguments], stderr=subprocess.DEVNULL, **options)
    return timing.cpu_seconds, timing.peak_mib


def peak_mib(pid):
    return int(read_fields(f"/proc/{pid}/status")["VmHWM"].split()[0]) / 1024


def serve_pages(process, *urls):
    assert all(fetch(url)[0] == 200 for url in urls)
    return cpu_ns(process.pid) / 1e9, peak_mib(process.pid)


def browse(arguments, *pages):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with running(BUILD / "smolder", "web", *arguments, **pipes) as web:
        address, query = web.stdout.readline().strip().partition("#")[0].split("?")
        return serve_pages(web, *(f"{address}api/{page}&{query}" for page in pages))


def write_stacks(path, count):
    """A thousandth as many trunks as stacks, and a tenth as many functions."""
    numbers = random.Random(1)
    labels = [f"step_{n // 2} (/srv/app/module_{n // 40}.py:{n % 40 + 1})" for n in range(count // 5 + 2)]
    trunks = [";".join(numbers.choices(labels, k=5)) for _ in range(count // 1000 + 1)]
    parts = (numbers.choices(each, k=count) for each in (trunks, labels, range(1, 50)))
    with path.open("w") as file:
        file.writelines(f"{trunk};{leaf} {samples}\n" for trunk, leaf, samples in zip(*parts, strict=True))


def on_file(count):
    with tempfile.TemporaryDirectory() as folder:
        text, saved = Path(folder, "stacks.folded"), Path(folder, "stacks.pb.gz")
        write_stacks(text, count)
        return {
            "folded to pprof": run("export", text, "-o", saved),
            **{f"export {kind}": run("export", saved, "-f", kind) for kind in OTHER_FORMATS},
            **{f"flame {kind}": run("flame", saved, "-f", kind) for kind in ("html", "svg")},
            "top": run("top", saved),
            "top --json": run("top", saved, "--json"),
            "top --group file": run("top", saved, "--group", "file"),
            "lines": run("lines", saved),
            "diff": run("diff", saved, saved),
            "diff, drawn": run("diff", saved, saved, "-o", "-"),
            "web": browse([saved], "graph?target=all"),
        }


def bench_stacks():
    """Files of 2, 200,000 and 2,000,000 stacks"""
    show_growth([on_file(count) for count in (2, 200_000, 2_000_000)])


def watch(*arguments):
    """The first screen of `top --live`."""
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "wb") as screen:
        keys.write(b"q\n")
        return run(*arguments, stdin=screen, stdout=screen, env={**os.environ, "TERM": "xterm"})


def scrape(daemon):
    (token := daemon.directory / "token").write_text("token")
    with listening(daemon, "serve", "--token-file", token) as serve:
        return serve_pages(serve, f"{serve.url}/metrics?token=token")


def on_host(processes):
    with contextlib.closing(Daemon()) as daemon, StandIn() as server:
        sizes = ["--workers", processes, "--frequency", processes, "--stacks", 20 * processes]
        generate_history(daemon.state, "--hours", 1 / 120, *sizes, "--services", processes // 50 + 1)
        pid, socket, since = daemon.launch().process.pid, ["--socket", daemon.socket], ["--since", "1h"]
        everything = [*socket, "--all", *since]
        pushing = ["--once", "--url", server.url, "--state-dir", daemon.directory / "push"]
        pages = [f"{page}?range=1-" for page in ("processes", "timeline", "graph")]
        commands = {
            "status": lambda: run("status", *socket),
            "ps": lambda: run("ps", *socket, *since),
            "ps --json": lambda: run("ps", *socket, *since, "--json"),
            "top": lambda: run("top", *everything),
            "top of one process": lambda: run("top", *socket, 5_000_000, *since),
            "top --live": lambda: watch("top", *everything, "--live"),
            "lines": lambda: run("lines", *everything),
            "flame": lambda: run("flame", *everything, "-f", "html"),
            "flame --by-thread": lambda: run("flame", *everything, "--by-thread"),
            "export pprof": lambda: run("export", *everything, "-f", "pprof"),
            "diff": lambda: run("diff", *socket, "--all", "1h..now", "2h..now"),
            "web": lambda: browse(socket, *pages),
            "serve's /metrics": lambda: scrape(daemon),
            "push": lambda: run("push", *socket, *since, *pushing),
        }
        costs = {}
        for label, command in commands.items():
            before_ns = cpu_ns(pid)
            seconds, mib = command()
            costs[label] = seconds + (cpu_ns(pid) - before_ns) / 1e9, mib
        return costs | {"the daemon, in all": (cpu_ns(pid) / 1e9, peak_mib(pid))}


def bench_processes():
    """Half a minute of 1, 1,000 and 10,000 processes: 50 to a service, each with a sample a second"""
    show_growth([on_host(count) for count in (1, 1000, 10_000)])
