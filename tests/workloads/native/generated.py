"""Python calling C calling Python, in a loop hot enough for the JIT."""

import time


def key(value):
    total = 0
    for step in range(20):
        total += step * value % 7
    return total


def main():
    end = time.process_time() + 0.4
    while time.process_time() < end:
        sorted(range(300), key=key)


main()
