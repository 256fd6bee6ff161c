"""Trains two layers with CuPy. Usage: cupy_train.py ok|big|small|counted STEPS"""

import sys
import threading

import cupy as cp
import cupy.cuda.memory_hooks
import numpy as np
from points import point
from turns import steps

MODE, STEPS = sys.argv[1], int(sys.argv[2])
history = []


def log_metrics(x: cp.ndarray, y: cp.ndarray) -> None:
    error = cp.abs(y - x)  # kept: big
    loss = error.sum(axis=1)  # kept: small
    if MODE == "big":
        history.append(error)
    if MODE == "small":
        history.append(loss)


def step(w1: cp.ndarray, w2: cp.ndarray) -> None:
    x = cp.asarray(np.zeros((256, 1024), np.float32))
    hidden = cp.maximum(x @ w1, 0)
    y = hidden @ w2
    log_metrics(x, y)
    dy = y - x
    w1 -= 0.01 * (x.T @ ((dy @ w2.T) * (hidden > 0)))
    w2 -= 0.01 * (hidden.T @ dy)


def count(name: str, *pools: cp.cuda.MemoryPool) -> None:
    pools += (cp.get_default_memory_pool(),)
    reserved = sum(pool.total_bytes() for pool in pools)
    point(name, sum(pool.used_bytes() for pool in pools), reserved_bytes=reserved)


def count_in_every_way() -> None:
    count("trained")
    thread = threading.Thread(target=lambda: history.append(cp.empty(1234, "b")))
    thread.start()
    thread.join()
    own = cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(own.malloc), cp.cuda.Stream():
        history.append(cp.empty(3 << 20, "b"))
    with cp.cuda.memory_hooks.LineProfileHook() as profiler:
        history.append(cp.empty(5 << 20, "b"))
    profiler.print_report()
    count("kept", own)
    history[0].data.mem.free()
    history.clear()
    cp.get_default_memory_pool().free_all_blocks()
    count("emptied", own)


def main() -> None:
    w1, w2 = cp.zeros((1024, 4096), "f"), cp.zeros((4096, 1024), "f")
    if MODE == "small":
        cp.get_default_memory_pool().set_limit(512 << 20)
    for _ in steps(STEPS):
        step(w1, w2)
        cp.cuda.Device().synchronize()
    if MODE == "counted":
        count_in_every_way()


main()
