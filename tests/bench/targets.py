"""Starts the programs to be profiled. PANDAS_PYTHON and the like name interpreters with a package."""

import importlib.util
import os
import socket
import subprocess
import sys
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from harness import interpreters
from rig import need, peer
from sandbox import inner_pid

WORKLOADS = Path(__file__).parent / "workloads"
PROGRAM = WORKLOADS / "program.py"
# A function that is in every workload's stacks.
MARK = "do_work"
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass
class Target:
    process: subprocess.Popen
    python: str
    has_children: bool = False

    @property
    def pid(self):
        return inner_pid(self.process)

    def wait_until_ready(self, processes=1):
        for _ in range(processes):
            assert self.process.stdout.readline() == "ready\n"
        return self


def python(*version):
    paths = [each.path for each in interpreters() if each.version[:2] == version and not each.free_threaded]
    return need(paths, f"no Python {version[0]}.{version[1]}: name one in SMOLDER_TEST_PYTHONS")[0]


def python_with(package):
    variable = f"{package.upper()}_PYTHON"
    return need(peer(variable), f"{variable} names no interpreter with {package}")


def launch(sandbox, interpreter, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return Target(sandbox.start(interpreter, PROGRAM, *arguments, env=ENVIRONMENT, **pipes), interpreter)


def program(sandbox, interpreter, *arguments):
    return launch(sandbox, interpreter, *arguments).wait_until_ready()


def many_threads(sandbox):
    return program(sandbox, python(3, 12), "deep", "--threads=200")


def churn(sandbox):
    loop = "import subprocess, sys\nwhile True: subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)"
    interpreter = python(3, 12)
    process = sandbox.start(interpreter, "-c", loop, interpreter, PROGRAM, "deep", "--cpu-seconds=0.05")
    return Target(process, interpreter, has_children=True)


def pyperformance(sandbox):
    """Some of its programs in turn, as they are."""
    loop = """
import importlib.resources, runpy, sys
def do_work(name):
    path = importlib.resources.files("pyperformance") / f"data-files/benchmarks/bm_{name}/run_benchmark.py"
    sys.argv = [str(path), "--worker", "--loops=1", "--values=3", "--warmups=0", "--quiet"]
    script = runpy.run_path(str(path), run_name="__main__")
    script["pyperf"].Runner._created.clear()
while True:
    for name in "raytrace", "richards", "go", "chaos", "deltablue", "nbody", "pyflate":
        do_work(name)
"""
    interpreter = python_with("pyperformance")
    return Target(sandbox.start(interpreter, "-c", loop, stdout=subprocess.DEVNULL), interpreter)


def django(sandbox):
    need(all(map(importlib.util.find_spec, ["django", "gunicorn"])), "needs Django and gunicorn")
    load = need(peer("WRK", "wrk"), "needs wrk")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        flags = [
            f"--bind=fd://{listener.fileno()}",
            "--workers=2",
            f"--chdir={WORKLOADS}",
            "--log-level=error",
        ]
        command = [sys.executable, "-B", "-m", "gunicorn", *flags, "shop"]
        server = sandbox.start(*command, pass_fds=[listener.fileno()])
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as page:
        assert b"Product" in page.read()
    sandbox.start(load, "--threads=1", "--connections=4", "--duration=1h", url, stdout=subprocess.DEVNULL)
    return Target(server, sys.executable, has_children=True)
