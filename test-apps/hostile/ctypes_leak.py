"""Calls HIP through ctypes. The build links the runtime's library beside this script."""

import ctypes
from pathlib import Path

hip = ctypes.CDLL(str((Path(__file__).parent / "hip_library").readlink()))


def allocate(size: int) -> ctypes.c_void_p:
    pointer = ctypes.c_void_p()
    assert hip.hipMalloc(ctypes.byref(pointer), ctypes.c_size_t(size)) == 0
    return pointer


freed = allocate(4096)
leaked = allocate(1120)
assert hip.hipFree(freed) == 0
