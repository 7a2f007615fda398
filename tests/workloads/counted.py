"""Makes a known number of calls in threads, forked children and subprocesses. Runs on 2.7 and later."""

import os
import subprocess
import sys
import threading


def fibonacci(number):
    return number if number < 2 else fibonacci(number - 1) + fibonacci(number - 2)


def leaf():
    pass


def repeat(times):
    for _ in range(times):
        leaf()


def in_thread(arrived, everyone):
    # All threads are in this function at once, which a shared stack of calls would take for recursion.
    arrived.release()
    everyone.wait()
    repeat(1000)


def main():
    fibonacci(10)
    repeat(1)
    arrived, everyone = threading.Semaphore(0), threading.Event()
    threads = [threading.Thread(target=in_thread, args=(arrived, everyone)) for _ in range(4)]
    for thread in threads:
        thread.start()
        arrived.acquire()
    everyone.set()
    for thread in threads:
        thread.join()
    sys.stdout.flush()
    if os.fork() == 0:
        repeat(20)
        os._exit(0)
    os.wait()
    subprocess.check_call([sys.executable, __file__, "300"])


if len(sys.argv) > 1:
    repeat(int(sys.argv[1]))
else:
    main()
