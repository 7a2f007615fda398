"""A PID namespace that stands for a host: profilers started in it see nothing else of this machine."""

import contextlib
import ctypes
import os
import re
import subprocess
import tempfile
from pathlib import Path

from rig import need

CLONE_NEWPID = 0x20000000
libc = ctypes.CDLL(None, use_errno=True)


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def enter_pid_namespace(pid):
    with open(f"/proc/{pid}/ns/pid") as namespace:
        checked(libc.setns(namespace.fileno(), CLONE_NEWPID))


def inner_pid(process):
    """The PID by which others in the sandbox know a process."""
    return int(re.search(r"NSpid:.*\s(\d+)\n", Path(f"/proc/{process.pid}/status").read_text())[1])


class Sandbox(contextlib.ExitStack):
    """Leaving it ends all that was started in it, and so does the end of this program."""

    def __init__(self):
        super().__init__()
        need(os.geteuid() == 0, "sampling needs root: run `sudo make bench`")
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="smolder-bench-")))
        # The namespace lasts as long as its first process. The mounts are private to it.
        script = "mount -t tracefs none /sys/kernel/tracing; echo; exec env --ignore-signal=CHLD cat"
        checked(libc.unshare(CLONE_NEWPID))
        self.first = self._spawn(
            ["unshare", "--mount-proc", "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        need(self.first.stdout.readline(), "this host allows no private mounts")

    def _spawn(self, command, **options):
        try:
            process = subprocess.Popen(list(map(str, command)), text=True, **options)
        finally:
            enter_pid_namespace("self")
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def start(self, *command, **options):
        enter_pid_namespace(self.first.pid)
        return self._spawn(["nsenter", f"--target={self.first.pid}", "--mount", *command], **options)
