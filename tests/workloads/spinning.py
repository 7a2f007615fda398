"""For each line of input, spends that many seconds of CPU time in `spin`, then prints a line."""

import ctypes
import sys
import time

PR_SET_DUMPABLE = 4


def spin(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        sum(range(1000))


if "--protected" in sys.argv:
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
for line in sys.stdin:
    spin(float(line))
    print("done", flush=True)
