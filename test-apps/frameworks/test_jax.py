"""Just the tests that are named test_leak_* must fail, in any order."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hipleak

KEPT = []


@pytest.fixture(scope="module")
def state():
    return {"weights": jnp.ones(1000) + 1}


def test_leak_after_a_fixtures_temporaries(state):
    KEPT.append(jnp.ones(1000))


def test_ok_training(state):
    for _ in range(3):
        state["momentum"] = state.get("momentum", 0) + state["weights"]
        state["weights"] = state["weights"] - state["momentum"]


def test_ok_block_that_replaces():
    weights = jnp.ones(1000)
    with hipleak.no_leaks():
        weights = weights + 1


def test_ok_elementwise():
    (jnp.ones(1000) + 1).sum()


def test_ok_upload():
    jnp.asarray(np.zeros(1000, np.float32))


def test_ok_download():
    np.asarray(jnp.ones(1000))


def test_ok_matmul():
    matrix = jnp.ones((64, 64))
    matrix @ matrix


def test_ok_jit():
    table = np.arange(1000, dtype=np.float32)
    jax.jit(jax.grad(lambda x: (x * table).sum()))(jnp.ones(1000))


def test_leak_array():
    KEPT.append(jnp.ones(1000))


def test_leak_upload():
    KEPT.append(jax.device_put(np.zeros(1, np.float32)))
