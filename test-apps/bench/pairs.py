"""usage: pairs.py HIP_LIBRARY DEPTH PAIRS

Allocates and frees through ctypes under DEPTH Python frames, and prints the nanoseconds of CPU
time that a pair takes.
"""

import ctypes
import sys
import time

hip = ctypes.CDLL(sys.argv[1])


def descend(levels: int, pairs: int) -> float:
    if levels > 1:
        return descend(levels - 1, pairs)
    block = ctypes.c_void_p()
    address, size = ctypes.byref(block), ctypes.c_size_t(64)
    start = time.process_time_ns()
    for _ in range(pairs):
        hip.hipMalloc(address, size)
        hip.hipFree(block)
    return (time.process_time_ns() - start) / pairs


# The module's own frame is one of them.
print(descend(int(sys.argv[2]) - 1, int(sys.argv[3])))
