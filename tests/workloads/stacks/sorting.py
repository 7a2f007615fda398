"""Python calls C, which calls Python."""

from spinning import burn


def key(value):
    burn(0.1)
    return value


def outer():
    sorted([1], key=key)


outer()
