"""Spins under every kind of frame."""

import contextlib
import sys
import threading

from spinning import spin


def decorated(function):
    def wrapper():
        return function()

    return wrapper


class Widget(object):
    def __init__(self, seconds):
        if seconds:
            spin(seconds)

    @property
    def size(self):
        return spin()

    def __getitem__(self, key):
        return spin()


@decorated
def with_decorator():
    spin()


def generator():
    yield 1
    yield spin()


@contextlib.contextmanager
def managed():
    try:
        yield
    finally:
        spin()


def handler():
    try:
        raise ValueError
    except ValueError:
        spin()


def recurse(depth):
    return recurse(depth - 1) if depth else spin()


def main():
    with_decorator()
    # From 3.13 a warm class call runs under a shim frame.
    for seconds in [0] * 200 + [0.03]:
        widget = Widget(seconds)
    assert widget.size and widget[0]
    list(generator())
    [spin() for _ in range(1)]
    sum(spin() for _ in range(1))
    sorted([1], key=lambda _: spin())
    with managed():
        handler()
    sys.setrecursionlimit(2000)
    recurse(int(sys.argv[1]) if sys.argv[1:] else 1000)
    # Several at once, so that free-threaded builds run copies of the bytecode.
    threads = [threading.Thread(target=recurse, args=(depth,)) for depth in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if sys.version_info >= (3, 6):
        import coroutines

        coroutines.main()


main()
