"""Spins deeper than any stack is kept."""

import sys

from spinning import spin


def nested(depth):
    return nested(depth - 1) if depth else spin()


sys.setrecursionlimit(5000)
nested(3000)
