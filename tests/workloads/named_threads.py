"""Threads whose names are kept in every way that CPython has. Prints each id's name, then waits.

With `churn`, starts short threads without end, each named after its id. Runs on 2.7 and later.
"""

import json
import os
import sys
import threading
import time

start_raw_thread = __import__("_thread" if sys.version_info[0] == 3 else "thread").start_new_thread
ATTRIBUTE = "_name" if sys.version_info[0] == 3 else "_Thread__name"
ids, arrived, never = {}, threading.Semaphore(0), threading.Event()


def own_id():
    return int(os.path.basename(os.readlink("/proc/thread-self")))


def park(first=None):
    if first:
        first()
    ids[threading.current_thread().ident] = own_id()
    arrived.release()
    never.wait()


def park_unknown_to_threading():
    ids[None] = own_id()
    arrived.release()
    never.wait()


class Crowded(threading.Thread):
    def __init__(self, **options):
        for number in range(50):
            setattr(self, "field%d" % number, "secret")
        threading.Thread.__init__(self, **options)


class Slotted(threading.Thread):
    __slots__ = ("one", "other")


class Text(str):
    pass


def start(name, kind=threading.Thread):
    thread = kind(name=name, target=park)
    thread.daemon = True
    thread.start()
    arrived.acquire()
    return thread


def live_briefly():
    threading.current_thread().name = "is-%d" % own_id()
    time.sleep(0.03)


def churn():
    while True:
        threads = [threading.Thread(name="new", target=live_briefly) for _ in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


def show_every_kind(count):
    start(None)
    start("crowded", Crowded)
    start("slotted", Slotted)
    start("before").name = "renamed, and longer than the kernel allows"
    vars(start("with a dict"))
    replaced = start("with another dict")
    replaced.__dict__ = dict(vars(replaced))
    vars(start("with a key that is no str"))[1] = "secret"
    start("of another class").__class__ = type("Other", (threading.Thread,), {})
    grown = start("grown")
    for number in range(300):
        setattr(grown, "late%d" % number, "secret")
    setattr(start("subclass"), ATTRIBUTE, Text("a subclass of str"))
    for name in json.loads('["caf\\u00e9", "\\u7ebf\\u7a0b", "\\ud83d\\udd25"]'):
        start(name if sys.version_info[0] == 3 else name.encode("utf-8"))
    start("x" * 4096)
    for number in range(count):
        start("worker-%d" % number)
    for target in park, park_unknown_to_threading:
        start_raw_thread(target, ())
        arrived.acquire()
    ids[threading.current_thread().ident] = own_id()
    unreadable = [start("unreadable") for _ in range(3)]
    names = dict((ids[thread.ident], thread.name) for thread in threading.enumerate())
    for thread, value in zip(unreadable, [7, ["secret"], "x" * 4097]):  # noqa: B905
        setattr(thread, ATTRIBUTE, value)
        names[ids[thread.ident]] = None
    names[ids[None]] = None
    return names


if sys.argv[1] == "churn":
    start_raw_thread(churn, ())
    print("{}")
else:
    print(json.dumps(show_every_kind(int(sys.argv[1]))))
sys.stdout.flush()
sys.stdin.read()
