"""The Python package, under hipleak and with the plugin off."""

import asyncio
import gc
import os
import pickle

import gpu
import hipleak
import pytest


def test_a_block_that_saw_no_hip_call_says_so():
    with (
        pytest.warns(hipleak.UncheckedWarning, match="no HIP call"),
        hipleak.no_leaks(),
    ):
        pass
    with pytest.raises(hipleak.IncompleteError), hipleak.no_leaks(strict=True):
        pass


def test_garbage_is_no_leak():
    gc.disable()
    with hipleak.no_leaks():
        gpu.Buffer(1024)
    gc.enable()


def test_a_leak_raises_with_its_report():
    older = gpu.Buffer(1024)
    with (
        pytest.raises(hipleak.LeakError) as raised,
        hipleak.no_leaks(),
        hipleak.scope("decode"),
    ):
        kept = gpu.Buffer(3072)
    assert raised.value.result.count == 1
    for part in ("1 device block (3 KiB)", "hipMalloc", '"decode"'):
        assert part in str(raised.value)
    assert pickle.loads(pickle.dumps(raised.value)).result == raised.value.result
    del older, kept


def test_it_decorates():
    kept = []

    @hipleak.no_leaks()
    def step(keep):
        buffer = gpu.Buffer(1024)
        if keep:
            kept.append(buffer)

    step(False)
    with pytest.raises(hipleak.LeakError):
        step(True)


def test_an_exception_passes_through():
    with pytest.raises(KeyError), hipleak.no_leaks():
        raise KeyError(gpu.Buffer(1024))


def test_an_ignored_handle_is_no_leak():
    with hipleak.no_leaks():
        assert hipleak.ignore(gpu.allocate(1024))
        assert hipleak.ignore(gpu.allocate(1024).value)
    assert not hipleak.ignore(0)


def test_a_check_gives_a_result():
    since = hipleak.mark("étape\0\udc80")
    assert hipleak.check(since) == hipleak.Result(hipleak.Status.CLEAN, 0, "")
    with pytest.raises(TypeError):
        bool(hipleak.check(since))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_cannot_tell():
    if os.fork() == 0:
        try:
            with hipleak.no_leaks():
                pass
        except hipleak.IncompleteError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.wait()[1] == 0
    gc.collect()


def test_a_decorated_coroutine_is_checked_and_a_generator_refused():
    @hipleak.no_leaks()
    async def request():
        await asyncio.sleep(0)
        gpu.allocate(1024)

    def batches():
        yield

    with pytest.raises(hipleak.LeakError):
        asyncio.run(request())
    with pytest.raises(TypeError):
        hipleak.no_leaks()(batches)
