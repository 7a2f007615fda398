"""Starts Smolder and the programs that it profiles, confined to a cgroup of their own."""

import contextlib
import functools
import glob
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("SMOLDER_BUILD", ROOT / "build")).resolve()
WORKLOADS = ROOT / "tests" / "workloads"


def wait_until(condition, what, timeout=30):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value


def wait_for_cpu_time(process, seconds):
    def used():
        return sum(
            int(path.read_text().split()[0]) for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat")
        )

    end = used() + seconds * 1e9
    wait_until(lambda: used() >= end, "the program to run")


def smolder(*arguments, check=True, **options):
    options = {"capture_output": True, "text": True, "timeout": 120, **options}
    result = subprocess.run([BUILD / "smolder", *map(str, arguments)], check=False, **options)
    assert not check or result.returncode == 0, result.stderr
    return result


def line_with(workload, text):
    """The number of the one line of a workload that has this text."""
    lines = (WORKLOADS / workload).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return number


@contextlib.contextmanager
def web_server(*arguments):
    """Runs `smolder web`, and gives the address that it prints."""
    command = [BUILD / "smolder", "web", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
    assert process.returncode == 0


def parse_folded(text):
    """Maps each stack, a tuple of frames from the root, to its value."""
    stacks = {}
    for line in text.splitlines():
        stack, value = line.rsplit(" ", 1)
        key = tuple(stack.split(";"))
        stacks[key] = stacks.get(key, 0) + int(value)
    return stacks


@dataclass(frozen=True)
class Interpreter:
    path: str
    version: tuple
    free_threaded: bool
    origin: str

    def __str__(self):
        return f"{self.origin}-{'.'.join(map(str, self.version))}{'t' * self.free_threaded}"


@functools.cache
def interpreters():
    """Every CPython here, oldest first: the system's, pyenv's, and the globs in SMOLDER_TEST_PYTHONS."""
    home = os.path.expanduser("~" + os.environ.get("SUDO_USER", ""))
    pyenv = os.environ.get("PYENV_ROOT", f"{home}/.pyenv")
    patterns = [("system", "/usr/bin/python[23]*"), ("pyenv", f"{pyenv}/versions/*/bin/python")]
    patterns += [("extra", pattern) for pattern in os.environ.get("SMOLDER_TEST_PYTHONS", "").split(":")]
    probe = (
        "import json, platform, sys; print(json.dumps("
        "[platform.python_implementation(), sys.version_info[:3], getattr(sys, 'abiflags', '')]))"
    )
    found = {}
    for origin, pattern in patterns:
        for path in map(os.path.realpath, glob.glob(pattern)):
            if path not in found and re.fullmatch(r"python[\d.]*t?", os.path.basename(path)):
                name, version, flags = json.loads(subprocess.check_output([path, "-c", probe]))
                if name == "CPython":
                    found[path] = Interpreter(path, tuple(version), "t" in flags, origin)
    return sorted(found.values(), key=lambda python: (python.version, str(python)))


def oldest_and_newest(since=(2, 7)):
    """Of the interpreters that have a GIL."""
    fitting = [python for python in interpreters() if python.version >= since and not python.free_threaded]
    return list(dict.fromkeys(fitting[:1] + fitting[-1:]))


class Cgroup:
    """A fresh cgroup v2 directory. Closing it ends whatever was started in it."""

    def __init__(self, parent=None, prefix="smolder-test-", suffix=""):
        mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
        parent = parent or next(mount[1] for mount in mounts if mount[2] == "cgroup2")
        self.path = Path(tempfile.mkdtemp(suffix, prefix, parent))
        self.children = []

    def start(self, *command, user=None, **options):
        """Starts a command inside; `user` is a number, used as both uid and gid."""
        enter = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', self.path / "cgroup.procs"]
        if options.get("env"):
            # Bytecode written as root would leave root's files in the user's checkout.
            options["env"] = {"PYTHONDONTWRITEBYTECODE": "1", **options["env"]}
        if user is not None:
            enter += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        self.children.append(subprocess.Popen([*enter, *map(str, command)], **{"text": True, **options}))
        return self.children[-1]

    def empty(self):
        for child in self.children:
            child.kill()
            child.wait()
        (self.path / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (self.path / "cgroup.events").read_text(), "an empty cgroup")

    def close(self):
        self.empty()
        for directory, _, _ in os.walk(self.path, topdown=False):
            os.rmdir(directory)


class Daemon:
    """A smolderd that sees only what `start` starts."""

    def __init__(self, *arguments):
        self.arguments = [str(argument) for argument in arguments]
        self.directory = Path(tempfile.mkdtemp(prefix="smolder-test-"))
        self.directory.chmod(0o755)
        self.socket = self.directory / "socket"
        self.state = self.directory / "state"
        self.log = self.directory / "log"
        self.cgroup = Cgroup()
        self.start = self.cgroup.start
        self.process = None

    def launch(self):
        places = ["--socket", self.socket, "--state-dir", self.state, "--cgroup", self.cgroup.path]
        with self.log.open("a") as log:
            self.process = subprocess.Popen([BUILD / "smolderd", *places, *self.arguments], stderr=log)
        wait_until(self._answers, "the daemon to answer", timeout=120)
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.ask(request="status")
        except (FileNotFoundError, ConnectionError):
            return None

    def ask(self, **request):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.socket))
            connection.sendall(json.dumps({"version": 1, **request}).encode() + b"\n")
            return json.loads(connection.makefile().readline() or "null")

    def smolder(self, *arguments, **options):
        return smolder("--socket", self.socket, *arguments, **options)

    def start_client(self, *arguments, **options):
        """Starts the client in the cgroup, where the daemon sees what it runs."""
        return self.start(BUILD / "smolder", "--socket", self.socket, *arguments, **options)

    def run(self, *arguments, check=True, input="", **options):
        """`smolder run`, to its end."""
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        client = self.start_client("run", *arguments, **pipes, **options)
        output, errors = client.communicate(input, timeout=120)
        assert not check or client.returncode == 0, errors
        return subprocess.CompletedProcess(client.args, client.returncode, output, errors)

    def json(self, *arguments, **options):
        return json.loads(self.smolder(*arguments, "--json", **options).stdout)

    def stacks(self, *arguments):
        return parse_folded(self.smolder("export", *arguments).stdout)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()

    def close(self):
        try:
            if self.process and self.process.returncode is None:
                self.stop()
        finally:
            self.cgroup.close()
            shutil.rmtree(self.directory)
