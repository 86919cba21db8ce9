"""Does a fixed amount of work, in calls that are `short` or `long`, and prints how many seconds that took.

A second argument repeats the work.
"""

import argparse
import ast
import difflib
import inspect
import sys
import time


def short():
    source = inspect.getsource(argparse)
    for _ in range(4):
        rewritten = ast.unparse(ast.parse(source))
        list(difflib.unified_diff(source.splitlines(), rewritten.splitlines()))


def spin(turns):
    total = 0
    for turn in range(turns):
        total ^= turn & 15


def heavy():
    spin(900_000)


def light():
    spin(300_000)


def long():
    for _ in range(10):
        heavy()
        light()


start = time.perf_counter()
for _ in range(int(sys.argv[2]) if len(sys.argv) > 2 else 1):
    globals()[sys.argv[1]]()
print("seconds", time.perf_counter() - start)
