"""usage: collector.py torch|cupy|jax|HIP_LIBRARY peak|full|kept|handler [fixed]

peak: each request's state is in a cycle, and the collector runs seldom. full: it never gets to run.
kept: a list that is in no cycle fills the device. handler: an exception holds the first try's block.
"""

import gc
import sys

from frameworks import allocate

MODE, FIXED = sys.argv[2], sys.argv[-1] == "fixed"
GIB = 1 << 30


class Request:
    def __init__(self, state):
        self.state = state
        if not FIXED:
            self.on_done = self.finish

    def finish(self):
        pass


def handle():
    Request(allocate(GIB))


def fill():
    results = []
    while True:
        results.append(allocate(GIB))


def at_once():
    scores = allocate(10 * GIB)
    return scores, allocate(10 * GIB)


def attend():
    try:
        at_once()
    except MemoryError:
        allocate(8 * GIB)


model = allocate(GIB)
gc.collect()
gc.set_threshold(1_000_000)
if MODE == "kept":
    fill()
if MODE == "handler":
    attend()
for number in range(1, 21):
    handle()
    if MODE == "peak" and number % 5 == 0:
        gc.collect()
