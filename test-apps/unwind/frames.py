"""usage: frames.py HIP_LIBRARY PLUGIN

Leaks through ctypes from many kinds of Python frame, a size for each, and prints Python's own view
of each stack as a line of JSON.
"""

from __future__ import annotations

import asyncio
import ctypes
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType

without_gil = ctypes.CDLL(sys.argv[1])
with_gil = ctypes.PyDLL(sys.argv[1])
plugin = ctypes.CDLL(sys.argv[2])


def expect(size: int, status: int) -> None:
    assert status == 0
    stack: list[list[object]] = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        if code.co_name == "through_native":
            stack.append(["call_back"])
        stack.append(
            [
                getattr(code, "co_qualname", code.co_name),
                code.co_filename,
                frame.f_lineno,
            ]
        )
        frame = frame.f_back
    os.write(1, (json.dumps([size, stack]) + "\n").encode())


def leak(size: int, hip: ctypes.CDLL = without_gil) -> None:
    block = ctypes.byref(ctypes.c_void_p())
    expect(size, hip.hipMalloc(block, ctypes.c_size_t(size)))


def through_native(work: Callable[[], object]) -> None:
    plugin.call_back(ctypes.CFUNCTYPE(None)(lambda: work() and None))


class Tensor:
    def __init__(self, size: int) -> None:
        leak(size)

    def __enter__(self) -> None:
        leak(*[10])

    def __exit__(self, *error: object) -> None:
        through_native(lambda: leak(**{"size": 11}))


class LeaksWhenDropped:
    def __del__(self) -> None:
        leak(12)


def drop_on_return() -> object:
    local = LeaksWhenDropped()
    return id(local)


def batches() -> Iterator[None]:
    yield leak(13)


async def request() -> None:
    await asyncio.sleep(0)
    leak(14)


def recurse(levels: int) -> None:
    return recurse(levels - 1) if levels else leak(15)


def use_tensor() -> None:
    with Tensor(9):
        pass


def main() -> None:
    leak(1)
    leak(2)
    leak(3, with_gil)
    # The interpreter specialises these calls as they repeat.
    for _ in range(100):
        Tensor(4)
        [leak(size) for size in (5,)]
    through_native(lambda: through_native(lambda: leak(6)))
    through_native(use_tensor)
    drop_on_return()
    list(batches())
    asyncio.run(request())
    recurse(300)

    # Each of these code objects is freed before the next is made.
    for cell, letter in enumerate("abcé€😀"):
        source = "\n" * (cell % 2) + f"def größe(): leak({20 + cell})\ngröße()"
        exec(compile(source, f"<cell {letter}>", "exec"), {"leak": leak})

    def first_worker() -> None:
        for _ in range(100):
            leak(30)

    def second_worker() -> None:
        for _ in range(100):
            through_native(lambda: leak(31))

    workers = [threading.Thread(target=work) for work in (first_worker, second_worker)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


main()
