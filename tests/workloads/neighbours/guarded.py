"""Works in a function named after $NAME or this file, until its input ends: `guarded.py GUARD SECRET`.

The secret is in its arguments, in a variable, and on its C stack. The code claims to come from $SOURCE."""

import ctypes
import os
import sys
import time

PR_SET_DUMPABLE = 4
guard, secret = sys.argv[1:3]


class OnStack(ctypes.Structure):
    _fields_ = [("text", ctypes.c_char * 256)]


def work(argument):
    """Spins at first and for each line of input."""
    line = argument.text
    while line:
        end = time.thread_time() + 0.05
        while time.thread_time() < end:
            pass
        os.write(1, b"worked\n")
        line = sys.stdin.readline()


name = "in_" + os.getenv("NAME", os.path.basename(sys.argv[0]).removesuffix(".py"))
work.__code__ = work.__code__.replace(
    co_name=name, co_qualname=name, co_filename=os.getenv("SOURCE", __file__)
)
if guard == "undumpable":
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0)
elif guard.startswith("drop="):
    user = int(guard.removeprefix("drop="))
    os.setgid(user)
    os.setuid(user)
ctypes.CFUNCTYPE(None, OnStack)(work)(OnStack(secret.encode() * 4))
