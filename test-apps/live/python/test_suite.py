"""A user's suite for the plugin to check. The tests whose names say `leaks` must fail."""

import ctypes
import os
import unittest

import gpu
import pytest


@pytest.fixture
def buffer():
    return gpu.Buffer(1024)


@pytest.fixture
def cleaned_up():
    pointers = []
    yield pointers
    for pointer in pointers:
        gpu.hip.hipFree(pointer)


@pytest.fixture
def forgetful():
    gpu.allocate(5120)


@pytest.fixture(scope="module")
def model():
    return gpu.Buffer(2048)


@pytest.fixture(scope="module")
def late_model():
    return gpu.Buffer(2048)


def test_without_hip():
    pass


def test_with_garbage():
    gpu.Buffer(1024)


def test_leaks():
    gpu.allocate(3072)


def test_after_a_leak():
    gpu.Buffer(1024)


def test_with_fixtures(model, buffer, cleaned_up):
    cleaned_up.append(gpu.allocate(1024))


def test_leaks_in_a_fixture(forgetful):
    pass


def test_leaks_before_a_wider_fixture(request):
    gpu.allocate(7168)
    request.getfixturevalue("late_model")


def test_leaks_in_a_subtest(subtests):
    with subtests.test():
        gpu.allocate(1024)


@pytest.mark.xfail(strict=False)
def test_leaks_where_a_failure_was_expected():
    gpu.allocate(1024)


@pytest.mark.hipleak_skip
def test_unchecked():
    gpu.allocate(1024)


def test_skipped(buffer):
    pytest.skip("its traceback keeps the buffer")


class TestPlainClass:
    def setup_method(self):
        self.buffer = gpu.Buffer(1024)

    def test_with_an_attribute(self):
        pass


class TestCase(unittest.TestCase):
    def setUp(self):
        self.buffer = gpu.Buffer(1024)

    def test_with_an_attribute(self):
        pass


@pytest.mark.skipif("MAKE_A_GAP" not in os.environ, reason="only on request")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_with_a_gap():
    gpu.Buffer(1024)
    if os.fork() == 0:
        gpu.hip.hipEventCreate(ctypes.byref(ctypes.c_void_p()))
        os._exit(0)
    os.wait()
