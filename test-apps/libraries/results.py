"""usage: results.py cupy|jax. Prints what a framework's user can see of its memory. Kernels do not run."""

import sys

import numpy as np

DATA = np.arange(1 << 18, dtype=np.float32).reshape(512, 512)
TOO_MANY = 1 << 33


def with_cupy() -> None:
    import cupy

    matrix = cupy.asarray(DATA)
    print("product", (matrix @ matrix).shape)
    print("came back", bool((matrix.get() == DATA).all()))
    try:
        cupy.empty(TOO_MANY, cupy.float32)
    except cupy.cuda.memory.OutOfMemoryError as error:
        print("refused:", error)
    pool = cupy.get_default_memory_pool()
    print("pool", pool.used_bytes(), pool.total_bytes())


def with_jax() -> None:
    import jax

    matrix = jax.device_put(DATA)
    print(
        "product",
        jax.jit(lambda x: x + x)(matrix).block_until_ready().shape,
        matrix.device.platform,
    )
    print("came back", bool((np.asarray(matrix) == DATA).all()))
    print("largest block", matrix.device.memory_stats()["largest_alloc_size"])


{"cupy": with_cupy, "jax": with_jax}[sys.argv[1]]()
