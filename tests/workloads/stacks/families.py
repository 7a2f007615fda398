"""Spins in the processes and threads of the family that the first argument names."""

import ctypes
import mmap
import multiprocessing
import os
import sys
import threading
import time

from spinning import burn, spin


def start_method(method):
    worker = multiprocessing.get_context(method).Process(target=spin, args=(0.05,))
    worker.start()
    worker.join()


def recycled_workers(count=10):
    for _ in range(count):
        if not os.fork():
            spin()
            os._exit(0)
        os.wait()


def bare_fork():
    """The child touches as little as it can, so most pages of the interpreter's file stay absent in it."""
    if not os.fork():
        for _ in range(5000000):
            pass
        os._exit(0)
    print(os.wait()[0])


def many_mappings():
    kept = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(40000)]
    recycled_workers(1)
    return kept


def fork_from_thread():
    thread = threading.Thread(target=recycled_workers)
    thread.start()
    thread.join()


def through_shell(again=None):
    spin(0.05)
    if not again:
        command = 'i=0; while [ $i -lt 9000 ]; do i=$((i+1)); done; exec "$@"'
        os.execvp("sh", ["sh", "-c", command, "sh", sys.executable, __file__, "through_shell", "again"])


def new_title():
    with open("/proc/self/stat") as stat:
        start, end = map(int, stat.read().rsplit(")", 1)[1].split()[45:47])
    ctypes.memmove(start, b"worker: hunter2".ljust(end - start, b"\0"), end - start)
    recycled_workers()


def many_threads():
    done = threading.Event()
    sleepers = [threading.Thread(target=done.wait) for _ in range(500)]
    for thread in sleepers:
        thread.start()
    spin()
    for depth in range(20):
        thread = threading.Thread(target=nested, args=(depth,))
        thread.start()
        thread.join()
    done.set()


def nested(depth):
    return nested(depth - 1) if depth else spin(0.01)


def greenlets():
    import gevent

    def take_turns(depth):
        for _ in range(3):
            nested(depth)
            gevent.sleep(0)

    gevent.joinall([gevent.spawn(take_turns, depth) for depth in range(3)])


def subinterpreter():
    script = "import sys; sys.path.insert(0, %r); import spinning; spinning.spin(0.05)" % sys.path[0]
    spin()
    if sys.version_info >= (3, 13):
        import _interpreters

        _interpreters.run_string(_interpreters.create(), script)
    else:
        import _xxsubinterpreters

        _xxsubinterpreters.run_string(_xxsubinterpreters.create(), script)
    spin()


def hidden_code():
    """Takes the page under a running caller's code object away."""
    source = "def hidden(call):\n" + "    call = call\n" * 30000 + "    call()\n"
    scope = {}
    exec(source, scope)
    page = ctypes.c_void_p(id(scope["hidden"].__code__) & -mmap.PAGESIZE)
    protect = ctypes.CDLL(None).mprotect

    def leaf():
        protect(page, 1, 0)
        burn(0.1)
        protect(page, 1, mmap.PROT_READ | mmap.PROT_WRITE)

    scope["hidden"](leaf)


def recurring(period, seconds):
    """Is in `recurrent` for a fifth of each period of the clock, and always busy."""
    period, start = float(period), time.monotonic()

    def recurrent(until):
        while time.monotonic() < until:
            pass

    def between(until):
        while time.monotonic() < until:
            pass

    for turn in range(round(float(seconds) / period)):
        recurrent(start + (turn + 0.2) * period)
        between(start + (turn + 1) * period)


def on_request():
    print("ready", flush=True)
    sys.stdin.readline()
    spin(0.1)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
