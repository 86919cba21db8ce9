"""Does a fixed amount of ordinary work, and prints how many seconds that took."""

import argparse
import ast
import difflib
import inspect
import time

source = inspect.getsource(argparse)
start = time.perf_counter()
for _ in range(6):
    rewritten = ast.unparse(ast.parse(source))
    list(difflib.unified_diff(source.splitlines(), rewritten.splitlines()))
print("seconds", time.perf_counter() - start)
