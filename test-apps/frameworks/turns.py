"""Runs a program's steps. With TURNS set, it runs them once for each line of input and times them."""

import os
import statistics
import sys
import time
from collections.abc import Iterator


def steps(count: int) -> Iterator[int]:
    if "TURNS" not in os.environ:
        yield from range(count)
        return
    for _ in sys.stdin:
        times = []
        for step in range(count):
            start = time.perf_counter_ns()
            yield step
            times.append(time.perf_counter_ns() - start)
        print(round(statistics.median(times)), flush=True)
