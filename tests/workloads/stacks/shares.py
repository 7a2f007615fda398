"""Spends 60, 30 and 10% of about a second in three functions, in turns."""

from spinning import burn


def sixty():
    burn(0.06)


def thirty():
    burn(0.03)


def ten():
    burn(0.01)


for _ in range(10):
    sixty()
    thirty()
    ten()
