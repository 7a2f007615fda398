"""The soak's workloads, which run until they are ended: `churn.py SCENE`. Together they take half a core."""

import _ctypes
import ctypes
import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(200))


def run_new_code():
    """A chain of functions whose names and file were never seen before."""
    names = [f"made_{random.getrandbits(128):x}" for _ in range(12)] + ["spin"]
    source = "".join(f"def {name}(s): return {callee}(s)\n" for name, callee in itertools.pairwise(names))
    exec(compile(source + f"{names[0]}(0.002)", f"/made/{names[0]}.py", "exec"), {"spin": spin})


def use_new_library():
    """Most are large enough to be judged as an interpreter."""
    with tempfile.NamedTemporaryFile(suffix=".so") as copy, open(_ctypes.__file__, "rb") as original:
        shutil.copyfileobj(original, copy)
        copy.truncate(random.choice([copy.tell(), 2 << 20, 2 << 20, 2 << 20]))
        library = ctypes.CDLL(copy.name)
        spin(0.01)
        _ctypes.dlclose(library._handle)


def run_processes():
    if not (child := os.fork()):
        run_new_code()
        use_new_library()
        os._exit(0)
    os.waitpid(child, 0)
    subprocess.run([sys.executable, "-S", "-c", "sorted(map(str, range(20000)))"], check=True)
    subprocess.run(["true"], check=True)


def steady():
    spin(0.01)


# What each scene repeats, and its share of a core.
SCENES = {
    "steady": (steady, 0.05),
    "code": (run_new_code, 0.15),
    "libraries": (use_new_library, 0.05),
    "processes": (run_processes, 0.2),
}

work, share = SCENES[sys.argv[1]]
while True:
    began, used = time.monotonic(), sum(os.times()[:4])
    while sum(os.times()[:4]) < used + 0.03:
        work()
    time.sleep(max(0, began + (sum(os.times()[:4]) - used) / share - time.monotonic()))
