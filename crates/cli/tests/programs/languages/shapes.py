"""Ways to get to Python code. The first argument names one, which runs for about half a second of CPU time."""

import asyncio
import ctypes
import multiprocessing
import sys
import threading
import time

import ratio


def is_running(start):
    return time.thread_time() < start + 0.5


def in_first_thread():
    ratio.outer(0.3)


def in_second_thread():
    ratio.outer(0.3)


def in_child():
    ratio.outer(0.3)


def run_all(tasks):
    for task in tasks:
        task.start()
    for task in tasks:
        task.join()


def threads():
    run_all([threading.Thread(target=target) for target in (in_first_thread, in_second_thread)])


def processes():
    run_all([multiprocessing.get_context(way).Process(target=in_child) for way in ("fork", "spawn")])


def work_of_a():
    return sum([turn * turn for turn in range(100)])


def work_of_b():
    return sum([turn * turn for turn in range(100)])


def relay(work):
    return work()


async def task_a(start):
    while is_running(start):
        relay(work_of_a)
        await asyncio.sleep(0)


async def task_b(start):
    while is_running(start):
        relay(work_of_b)
        await asyncio.sleep(0)


def coroutines():
    async def both(start):
        await asyncio.gather(task_a(start), task_b(start))

    asyncio.run(both(time.thread_time()))


def produce():
    while True:
        yield ratio.light()


def generators():
    start = time.thread_time()
    for _ in produce():
        if not is_running(start):
            return


def called_back():
    ratio.outer(0.3)


def through_c():
    ctypes.CDLL("./libbridge.so").bridge(ctypes.CFUNCTYPE(None)(called_back))


def descend(depth):
    return descend(depth - 1) if depth else ratio.outer(0.5)


def recursion():
    descend(400)


def long_nap():
    time.sleep(0.3)


def naps():
    ratio.outer(0.2)
    long_nap()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
