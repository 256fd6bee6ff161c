"""One way to make 256 KiB on the GPU with each framework, chosen by the first argument."""

import ctypes
import sys

BYTES = 256 << 10
NAME = sys.argv[1]

if NAME == "torch":
    import torch

    def allocate(size=BYTES):
        return torch.empty(size // 4, device="cuda")

elif NAME == "cupy":
    import cupy

    def allocate(size=BYTES):
        return cupy.empty(size // 4, "f")

elif NAME == "jax":
    import jax

    zeros = jax.jit(jax.numpy.zeros, static_argnums=0)

    def allocate(size=BYTES):
        return zeros(size // 4).block_until_ready()

else:
    hip = ctypes.CDLL(NAME)

    class Buffer:
        def __init__(self, size):
            self.pointer = ctypes.c_void_p()
            if hip.hipMalloc(ctypes.byref(self.pointer), ctypes.c_size_t(size)):
                raise MemoryError

        def __del__(self, free=hip.hipFree):
            if self.pointer:
                free(self.pointer)

    def allocate(size=BYTES):
        return Buffer(size)
