"""Just the tests that are named test_leak_* must fail, in any order."""

from collections import defaultdict

import cupy as cp
import cupyx
import numpy as np
import pytest

import hipleak

KEPT = []
SHARED = {}


class Trainer:
    def __init__(self):
        self.weights = cp.ones(1000)
        self.momentum = None
        self.history = []
        self.replies = {0: None}

    def step(self):
        gradient = self.weights * 2
        if self.momentum is None:
            self.momentum = cp.zeros_like(gradient)
        self.momentum = self.momentum + gradient
        self.weights = self.weights - self.momentum


@pytest.fixture(scope="module")
def trainer():
    SHARED["weights"] = cp.ones(1000)
    yield Trainer()
    SHARED.clear()


def test_leak_beside_the_end_of_a_fixture(trainer):
    SHARED["weights"] = SHARED["weights"] + 1
    KEPT.append(cp.ones(1000))


def test_ok_training(trainer):
    for _ in range(3):
        trainer.step()


def test_ok_replacing(trainer):
    SHARED["weights"] = SHARED["weights"] + 1


def test_leak_beside_training(trainer):
    trainer.step()
    KEPT.append(cp.ones(1000))


def test_leak_replaced_weights(trainer):
    KEPT.append(trainer.weights)
    trainer.step()


def test_leak_into_a_fixtures_list(trainer):
    trainer.history.append(cp.ones(1))


def test_leak_into_a_fixtures_dict(trainer):
    trainer.replies[len(trainer.replies)] = cp.ones(1)


def test_leak_by_joining(trainer):
    SHARED["weights"] = cp.concatenate([SHARED["weights"], cp.ones(100)])


@pytest.fixture(scope="module")
def shelves():
    weights = [cp.ones(1000), cp.ones(1000)]
    return {
        "initial": weights,
        "weights": list(weights),
        "moments": {},
        "answers": {},
        "metrics": defaultdict(list),
        "batches": [cp.ones(100_000)],
    }


def test_ok_moment_for_each_weight(shelves):
    shelves["moments"].update(enumerate(weight * 0 for weight in shelves["weights"]))


def test_ok_replacing_what_was_shared(shelves):
    shelves["weights"] = [weight + 1 for weight in shelves["weights"]]


def test_leak_into_an_empty_dict(shelves):
    shelves["answers"].update((number, cp.ones(1)) for number in range(20))


def test_leak_into_a_default_list(shelves):
    shelves["metrics"]["loss"].append(cp.ones(1))


def test_leak_beside_a_large_free(shelves):
    KEPT.append(shelves["batches"].pop()[:10] * 2)


def test_ok_block_whose_line_makes_a_smaller_array():
    def load(rows):
        return cp.ones(rows)

    batches = [load(100_000)]
    with hipleak.no_leaks():
        batches[0] = load(10)


def test_ok_elementwise():
    (cp.ones(1000) + 1).sum()


def test_ok_upload():
    cp.asarray(np.zeros(1000))


def test_ok_download():
    cp.ones(1000).get()


def test_ok_matmul():
    matrix = cp.ones((64, 64), "f")
    matrix @ matrix


def test_ok_random():
    cp.random.rand(100)


def test_ok_fft():
    cp.fft.fft(cp.ones((64, 64), "f"))


def test_ok_stream():
    with cp.cuda.Stream():
        cp.ones(1000) + 1


def test_leak_array():
    KEPT.append(cp.empty(256 << 20, "b"))


def test_leak_small_upload():
    KEPT.append(cp.asarray(np.zeros(1)))


def test_leak_pinned():
    KEPT.append(cupyx.empty_pinned(1000))


def test_leak_random():
    KEPT.append(cp.random.rand(100))


def test_leak_spectrum():
    KEPT.append(cp.fft.fft(cp.ones((64, 64), "f")))


def test_leak_raw():
    cp.cuda.runtime.malloc(1 << 20)


def test_leak_stream():
    KEPT.append(cp.cuda.Stream())


def test_leak_event():
    KEPT.append(cp.cuda.Event())
