"""Runs one compiled step again and again, on inputs whose addresses change. Usage: jax_graphs.py STEPS"""

import sys

import jax
import numpy as np


@jax.jit
def scale(arrays: list[jax.Array]) -> list[jax.Array]:
    return [jax.lax.optimization_barrier(array * 2) for array in arrays]


def main() -> None:
    inputs = [
        [jax.device_put(np.zeros(size + 1, np.float32)) for size in range(32)]
        for _ in range(2)
    ]
    for step in range(int(sys.argv[1])):
        jax.block_until_ready(scale(inputs[step % 2]))


main()
