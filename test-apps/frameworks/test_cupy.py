"""Just the tests that are named test_leak_* must fail, in any order."""

import cupy as cp
import cupyx
import numpy as np

KEPT = []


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
