"""`outer` calls `heavy` and `light` at 3 to 1, for as many seconds of CPU time as its argument says."""

import sys
import time


def heavy():
    total = 0
    for turn in range(3000):
        total ^= turn & 15  # The hot line.
    return total


def light():
    total = 0
    for turn in range(3000):
        total ^= turn & 15
    return total


def outer(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(10):
            heavy(), heavy(), heavy(), light()


if __name__ == "__main__":
    outer(float(sys.argv[1]))
