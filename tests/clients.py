"""What the tests of the socket and of history share: callers, a workload and generated history."""

import contextlib
import json
import os
import socket
import subprocess
import sys

from harness import BUILD, WORKLOADS


@contextlib.contextmanager
def acting_as(user, groups=()):
    """The kernel notes who connects, so a socket made in here stays that user's."""
    before = os.getgroups()
    os.setgroups(groups)
    os.setegid(user)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(before)


class Caller(socket.socket):
    def __init__(self, daemon, user=0, groups=()):
        super().__init__(socket.AF_UNIX)
        with acting_as(user, groups):
            self.connect(str(daemon.socket))
        self.settimeout(60)
        self.lines = self.makefile("rb")

    def __exit__(self, *details):
        self.lines.close()
        self.close()

    def request(self, kind, **fields):
        self.sendall(json.dumps({"version": 1, "request": kind, **fields}).encode() + b"\n")

    def reply(self):
        return json.loads(self.lines.readline() or "null")

    def parts(self):
        parts = [self.reply()]
        while parts[-1].get("more"):
            parts.append(self.reply())
        return parts

    def ask(self, kind, **fields):
        self.request(kind, **fields)
        return self.parts()


def ask(daemon, kind, user=0, groups=(), **fields):
    """Every part of the reply."""
    with Caller(daemon, user, groups) as caller:
        return caller.ask(kind, **fields)


def sample_count(parts):
    return sum(sum(part["samples"][2::4]) for part in parts)


def error_code(parts):
    return parts[-1].get("error", {}).get("code")


def start_spinner(daemon, *arguments, user=None):
    """Any user can read the workload, wherever the checkout is."""
    script = daemon.directory / "spinning.py"
    if not script.exists():
        script.write_bytes((WORKLOADS / script.name).read_bytes())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return daemon.start(sys.executable, script, *arguments, user=user, **pipes)


def spin(spinner, seconds=0.1):
    print(seconds, file=spinner.stdin, flush=True)
    assert spinner.stdout.readline() == "done\n"
    return spinner


def generate_history(state, *options):
    return json.loads(subprocess.check_output([BUILD / "generate-history", state, *map(str, options)]))
