"""Spends CPU time in Python code, in the collector, and in C without the GIL."""

import gc
import hashlib

from spinning import burn, cpu_seconds

HEAP = [[] for _ in range(100000)]
DATA = b"x" * (8 << 20)


def repeat(job):
    end = cpu_seconds() + 0.15
    while cpu_seconds() < end:
        job()


def computing():
    burn(0.15)


def collecting():
    repeat(gc.collect)


def hashing():
    repeat(lambda: hashlib.sha256().update(DATA))


computing()
collecting()
hashing()
