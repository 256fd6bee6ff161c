"""usage: crowded.py torch|cupy|jax|HIP_LIBRARY. Times a search among a million objects.

`near` ends at a variable. `whole` is for a block that only a far object holds, and `none` for one
that no object does, so that it also looks for cycles.
"""

import ctypes
import gc
import statistics
import time

import hipleak
from frameworks import allocate

ROUNDS = 5


class Record:
    def __init__(self, number):
        self.tags = [number]


def pause(name, since):
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        hipleak._library.hipleak_v1_find_holders(since, hipleak.mark())
        times.append(time.perf_counter() - start)
    print(f"{name}_ms {statistics.median(times) * 1e3:.0f}")


allocate()
data = {"records": [Record(n) for n in range((10**6 - len(gc.get_objects())) // 2)]}
print(f"objects {len(gc.get_objects())}")

since = hipleak.mark()
history = [allocate() for _ in range(100)]
pause("near", since)

since = hipleak.mark()
data["records"][-1].tags.append([[[[[[[[[[allocate()]]]]]]]]]])
pause("whole", since)

since = hipleak.mark()
ctypes.pythonapi.Py_IncRef(ctypes.py_object(allocate()))
pause("none", since)
print(hipleak.check(since).report)
