"""Keeps every second piece of a pool's one segment, and then asks for two pieces in one."""

import cupy as cp

MIB = 1 << 20
cp.get_default_memory_pool().set_limit(64 * MIB)
cp.empty(64 * MIB, "b")
pieces = [cp.empty(4 * MIB, "b") for _ in range(16)]  # holds
del pieces[::2]
cp.empty(8 * MIB, "b")  # fails
