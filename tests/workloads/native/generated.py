"""Python calling C calling Python, in a loop hot enough for the JIT."""

import time


def key(value):
    total = 0
    for step in range(20):
        total += step * value % 7
    return total


def main():
    end = time.process_time() + 0.4
    turns = 0
    while time.process_time() < end:
        # Until this call is specialised it takes another way through C, so `key` is left out till then.
        sorted(range(300 if turns > 100 else 0), key=key)
        turns += 1


main()
