"""Checks of sampling that run inside a guest. The argument names one."""

import json
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))

from expected import PYTHON, WORKLOAD, check_stacks, matching
from harness import ROOT, Daemon, parse_folded, wait_until


def profile(daemon, *prefix):
    process = daemon.start(
        *prefix, PYTHON, WORKLOAD, 3, "--wait", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    process.stdout.readline()
    check_stacks(daemon.stacks(process.pid, "--frames", "all", "--by", "line"), 3)
    return process


def check_memory(daemon):
    """Each kind of kernel gives the address of a page fault in its own way."""
    saved = daemon.directory / "memory.pb.gz"
    leaking = [PYTHON, ROOT / "tests/workloads/growing.py", "leak", "small"]
    daemon.run("--mode=memory", "-o", saved, "--", *leaking)

    def mebibytes(function, kind):
        rows = json.loads(daemon.smolder("top", saved, "--json", f"--memory={kind}").stdout)["functions"]
        return sum(row["total_weight"] for row in rows if row["name"] == function) / 2**20

    found = mebibytes("leak", "kept"), mebibytes("churn", "kept"), mebibytes("churn", "transient")
    assert 7.5 < found[0] < 12.5 and found[1] < 2 and 380 < found[2] < 420, found


def stacks():
    daemon = Daemon().launch()
    daemon.smolder("doctor")
    sleeper = profile(daemon)
    assert "workload.py" in daemon.smolder("dump", sleeper.pid).stdout
    saved = daemon.directory / "wall.folded"
    daemon.smolder("record", sleeper.pid, "--mode", "wall", "--duration", "1s", "-o", saved)
    assert matching(parse_folded(saved.read_text()), "<module>"), saved.read_text()
    check_memory(daemon)
    daemon.close()


def set_online(online):
    Path("/sys/devices/system/cpu/cpu1/online").write_text(str(int(online)))


def hotplug():
    set_online(False)
    daemon = Daemon().launch()
    for online in (False, True, False, True):
        set_online(online)
        wait_until(
            lambda cpus=1 + online: daemon.ask(request="status")["cpus"] == cpus, "the CPU to be noticed"
        )
        profile(daemon, "taskset", "-c", int(online))
    # The kernel drops a CPU's events when it goes, however briefly.
    set_online(False)
    set_online(True)
    spinner = daemon.start("taskset", "-c", 1, PYTHON, WORKLOAD, 600)
    wait_until(lambda: daemon.smolder("export", spinner.pid, check=False).stdout.count("squeeze"), "samples")
    daemon.close()


globals()[sys.argv[1]]()
