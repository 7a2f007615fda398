"""Python calls C, which calls Python, which calls a library and the kernel, for some CPU seconds."""

import os
import sys
import time
import zlib


def squeeze(size):
    return zlib.compress(os.urandom(size))


def work(seconds):
    deadline = time.process_time() + seconds
    while time.process_time() < deadline:
        sorted([1 << 17, 1 << 18], key=squeeze)


work(float(sys.argv[1]))
if "--wait" in sys.argv:
    print("done", flush=True)
    sys.stdin.read()
