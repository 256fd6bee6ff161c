"""Device memory through ctypes, from the runtime that HIP_LIBRARY names."""

import ctypes
import os

hip = ctypes.CDLL(os.environ["HIP_LIBRARY"])


def allocate(size: int) -> ctypes.c_void_p:
    pointer = ctypes.c_void_p()
    assert hip.hipMalloc(ctypes.byref(pointer), ctypes.c_size_t(size)) == 0
    return pointer


class Buffer:
    """Frees its memory when it is collected, which its cycle delays."""

    def __init__(self, size: int) -> None:
        self.pointer = allocate(size)
        self.cycle = self

    def __del__(self) -> None:
        assert hip.hipFree(self.pointer) == 0
