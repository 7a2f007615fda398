"""Spends CPU time in Python code, in the collector, and in C without the GIL."""

import gc
import zlib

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


def compressing():
    repeat(lambda: zlib.compress(DATA))


computing()
collecting()
compressing()
