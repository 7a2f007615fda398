"""Runs the daemon under churn for MINUTES, prints what it holds, and fails unless that levels off."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from harness import Daemon

FREQUENCY_HZ = 990
STORE_LIMIT_MIB = 16
# Old history is removed this often, and the store's log comes on top of its limit.
UPKEEP_INTERVAL_S, LOG_MIB = 300, 4
ROWS = 60
QUERY_INTERVAL_S = 2
USERS = {"steady": 61001, "code": 61002, "libraries": 61002, "processes": 61003}
# A series is level if its peak in the last third is within a tenth, plus this much, of its peak before that.
SLACK = {
    "memory_kib": 2048,
    "mappings": 50,
    "descriptors": 4,
    "threads": 2,
    "bpf_entries": 50,
    "store_kib": 1024,
}


def bpf_entries(pid):
    """Only the hash maps can grow."""
    total = 0
    for descriptor in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            facts = dict(line.split(":", 1) for line in descriptor.read_text().splitlines() if ":" in line)
            if facts.get("map_type", "").strip() == "1":
                dump = [
                    os.environ.get("BPFTOOL", "bpftool"),
                    "-j",
                    "map",
                    "dump",
                    "id",
                    facts["map_id"].strip(),
                ]
                total += len(json.loads(subprocess.check_output(dump)))
    return total


def measure(daemon):
    status, process = daemon.ask(request="status"), Path(f"/proc/{daemon.process.pid}")
    return {
        "memory_kib": status["daemon"]["memory_bytes"] >> 10,
        "mappings": len((process / "maps").read_text().splitlines()),
        "descriptors": len(os.listdir(process / "fd")),
        "threads": len(os.listdir(process / "task")),
        "bpf_entries": bpf_entries(daemon.process.pid),
        "store_kib": sum(file.stat().st_size for file in daemon.state.iterdir()) >> 10,
        "history_s": (status["now_us"] - status["history"]["oldest_us"]) // 10**6,
        "kept": status["samples"]["kept"],
        "lost": sum(status["samples"]["lost"].values()),
    }


def queries(daemon, pids):
    output = daemon.directory / "output.pb.gz"
    return [
        ["ps"],
        ["top", pids["steady"]],
        ["export", "--all", "--since", "30s", "-o", output],
        ["dump", pids["code"]],
        ["ps", "--since", "1h"],
        ["record", pids["code"], "--mode", "wall", "--duration", "1s", "-o", output],
        ["lines", pids["steady"]],
        ["top", pids["processes"], "--children", "--since", "1h"],
        ["record", pids["libraries"], "--mode", "memory", "--duration", "1s", "-o", output],
    ]


def pause(daemon, seconds):
    print(f"(the daemon is stopped for {seconds:.0f} s)", flush=True)
    daemon.process.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    daemon.process.send_signal(signal.SIGCONT)


def watch(daemon, pids, seconds):
    rows, began, commands = [], time.monotonic(), itertools.cycle(queries(daemon, pids))
    while (elapsed := time.monotonic() - began) < seconds:
        daemon.smolder(*next(commands))
        if elapsed >= len(rows) * seconds / ROWS:
            rows.append({"second": round(elapsed), **measure(daemon)})
            if len(rows) == 1:
                print(*(f"{name:>11}" for name in rows[0]))
            print(*(f"{value:>11}" for value in rows[-1].values()), flush=True)
            if len(rows) == ROWS // 6:
                pause(daemon, min(60, seconds / 10))
        time.sleep(QUERY_INTERVAL_S)
    return rows


def level_checks(rows, seconds):
    for name, slack in SLACK.items():
        before = max(row[name] for row in rows if row["second"] < seconds * 2 / 3)
        last = max(row[name] for row in rows if row["second"] >= seconds * 2 / 3)
        yield last <= before * 1.1 + slack, f"{name} levels off: at most {before}, then at most {last}"


def history_checks(daemon, pids, retention_s):
    status = daemon.ask(request="status")
    held_s = (status["now_us"] - status["history"]["oldest_us"]) / 1e6
    yield held_s < retention_s + UPKEEP_INTERVAL_S + 30, f"retention of {retention_s} s holds {held_s:.0f} s"
    mib = status["history"]["bytes"] / 2**20
    yield mib < STORE_LIMIT_MIB + LOG_MIB, f"the limit of {STORE_LIMIT_MIB} MiB holds {mib:.1f} MiB"
    yield status["history"]["lost_samples"] == 0, f"history lost {status['history']['lost_samples']} samples"
    for scene in ("steady", "code"):
        series = daemon.ask(request="timeline", pid=pids[scene])
        spent_s = sum(series["cpu_ns"]) / 1e9
        covered_s = sum(map(bool, series["cpu_ns"])) * series["step_us"] // 10**6
        yield (
            covered_s > retention_s * 0.9 if scene == "steady" else covered_s > 0,
            f"`{scene}` has {spent_s:.1f} s of CPU time over {covered_s} s of history",
        )
    marked = [stack for stack in daemon.stacks(pids["steady"]) if "[unreadable frame]" in stack]
    yield not marked, f"`steady` has {len(marked)} stacks with an unreadable frame"


def main(seconds):
    retention_s = round(seconds / 6)
    limits = ["--retention", f"{retention_s}s", "--max-store-size", f"{STORE_LIMIT_MIB}MiB"]
    with contextlib.closing(Daemon("--frequency", FREQUENCY_HZ, *limits)) as daemon:
        daemon.launch()
        script = shutil.copy(Path(__file__).with_name("churn.py"), daemon.directory)
        pids = {
            scene: daemon.start("/usr/bin/python3", script, scene, user=USERS[scene]).pid for scene in USERS
        }
        time.sleep(QUERY_INTERVAL_S)
        checks = [
            *level_checks(watch(daemon, pids, seconds), seconds),
            *history_checks(daemon, pids, retention_s),
        ]
        checks.append(
            (all(child.poll() is None for child in daemon.cgroup.children), "the workloads still run")
        )
        daemon.cgroup.empty()
        samples = daemon.ask(request="status")["samples"]
        checks.append((samples["lost"]["ring_full"] > 0, "the pause filled the ring"))
        checks.append((samples["in_flight"] == 0, f"kept plus lost equals taken: {samples}"))
        checks.append(("CRITICAL" not in daemon.log.read_text(), f"the log says:\n{daemon.log.read_text()}"))
    for passed, text in checks:
        print("ok    " if passed else "FAILED", text)
    return not all(passed for passed, _ in checks)


sys.exit(main(float(sys.argv[1]) * 60))
