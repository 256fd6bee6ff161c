"""Asks the hipleak leak detector what this process has made and not released.

Run the program with ``hipleak run -- python ...``. Without that, nothing is checked.
"""

from __future__ import annotations

import ctypes
import enum
import functools
import gc
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NewType, SupportsInt, TypeVar, cast

from . import _jax, _state
from ._library import library as _library

__all__ = [
    "START",
    "CheckError",
    "IncompleteError",
    "LeakError",
    "Mark",
    "Result",
    "Status",
    "UncheckedWarning",
    "check",
    "end_warmup",
    "ignore",
    "is_loaded",
    "mark",
    "no_leaks",
    "scope",
]

Mark = NewType("Mark", int)
"""A point in the order in which the process makes handles."""

_Function = TypeVar("_Function", bound=Callable[..., Any])

START = Mark(0)
_NOW = Mark(2**64 - 1)
_ABSENT = "libhipleak.so is not loaded; start the program with `hipleak run --`"


class Status(enum.Enum):
    """The outcome of a check."""

    LEAKED = 1
    CLEAN = 0
    """Nothing leaked, and hipleak saw everything."""
    INCOMPLETE = -1
    """Nothing is known to have leaked, but hipleak did not see everything."""
    NO_HIP = -2
    """hipleak has seen no HIP call in this process."""
    ABSENT = -3
    """The library is not loaded."""


@dataclass(frozen=True)
class Result:
    """What a check found. Compare its status: it has no truth value."""

    status: Status
    count: int
    """How many handles leaked."""
    report: str
    """The leaks with their stacks and holders, or why the check could not tell. Empty if clean."""

    def __bool__(self) -> bool:
        raise TypeError(
            "compare the result's status, such as with hipleak.Status.CLEAN"
        )


class CheckError(AssertionError):
    """A block could not be shown to be free of leaks."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return self.result.report


class LeakError(CheckError):
    """Handles that the block made are still live."""


class IncompleteError(CheckError):
    """hipleak did not see everything, so the block may have leaked."""


class UncheckedWarning(UserWarning):
    """A block was not checked: the library is not loaded, or it saw no HIP call."""


def _encoded(label: str) -> bytes:
    return label.replace("\0", "\\0").encode(errors="backslashreplace")


def is_loaded() -> bool:
    """Whether the process runs under hipleak."""
    return _library is not None


def mark(label: str | None = None) -> Mark:
    """Marks this moment, to check from later. With a label, reports show it too."""
    if _library is None:
        return START
    return Mark(_library.hipleak_v1_mark(None if label is None else _encoded(label)))


def end_warmup() -> Mark:
    """Says that start-up is over, so that growth is judged from here. It hides no leak."""
    return START if _library is None else Mark(_library.hipleak_v1_end_warmup())


@contextmanager
def scope(label: str) -> Iterator[None]:
    """Labels what this thread makes in the block, or in the decorated function."""
    if _library is None:
        yield
        return
    outer = _library.hipleak_v1_scope_begin(_encoded(label))
    try:
        yield
    finally:
        _library.hipleak_v1_scope_end(outer)


def ignore(handle: SupportsInt | ctypes.c_void_p) -> bool:
    """Never reports this live handle, or the block that this pointer is in.

    Returns whether there is one.
    """
    address = handle if isinstance(handle, ctypes.c_void_p) else int(handle)
    return _library is not None and bool(_library.hipleak_v1_ignore(address))


def check(since: Mark = START, until: Mark = _NOW) -> Result:
    """Finds what any thread made between two marks and is live after a garbage collection."""
    return _check(since, until, set)


def _check(since: Mark, until: Mark, find_state: Callable[[], set[int]]) -> Result:
    if _library is None:
        return Result(Status.ABSENT, 0, _ABSENT)
    if since < min(until, mark()):
        _collect_garbage()
    if until == _NOW:
        until = max(since, _settled_mark())
    state: set[int] = set()
    result = _ask(_library, since, until, state)
    if result.status is Status.LEAKED and (state := find_state() | _state.of_pytorch()):
        result = _ask(_library, since, until, state)
    for _ in _jax.pauses(result.report):
        result = _ask(_library, since, until, state)
        if result.status is not Status.LEAKED:
            break
    if result.status is not Status.LEAKED:
        return result
    _library.hipleak_v1_find_holders(since, until, *_as_array(state))
    return _ask(_library, since, until, state)


def _settled_mark() -> Mark:
    """A mark before which all has been freed that the program had dropped."""
    if _library is not None:
        _jax.finish_work()
    return mark()


def _as_array(addresses: set[int]) -> tuple[object, int]:
    return (ctypes.c_uint64 * len(addresses))(*addresses), len(addresses)


def _ask(library: ctypes.CDLL, since: Mark, until: Mark, state: set[int]) -> Result:
    text = ctypes.c_char_p()
    answer = library.hipleak_v1_check_but(
        since, until, *_as_array(state), ctypes.byref(text)
    )
    report = (text.value or b"").decode(errors="replace").rstrip()
    library.free(text)
    return Result(Status(min(answer, 1)), max(answer, 0), report)


def _collect_garbage() -> None:
    # A finalizer may drop the last reference to another cycle.
    for _ in range(8):
        if gc.collect() == 0:
            break


class no_leaks:
    """Raises LeakError if the block, or the decorated function, leaves a handle live.

    Raises IncompleteError if hipleak did not see everything. Without the library or
    a HIP call it warns, or with `strict` raises IncompleteError. An exception from
    the block passes through, and nothing is checked.
    """

    def __init__(self, *, strict: bool = False) -> None:
        self._strict = strict
        self._since = START

    def __enter__(self) -> None:
        self._since = _settled_mark()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        __tracebackhide__ = True
        if error_type is not None:
            return
        result = check(self._since)
        if result.status is Status.LEAKED:
            raise LeakError(result)
        if result.status is Status.CLEAN:
            return
        if self._strict or result.status is Status.INCOMPLETE:
            raise IncompleteError(result)
        warnings.warn(
            f"nothing was checked: {result.report}", UncheckedWarning, stacklevel=2
        )

    def __call__(self, function: _Function) -> _Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(
            function
        ):
            raise TypeError(
                "a generator runs after its call has returned; use `with no_leaks():` around its loop"
            )

        def called(*args: Any, **keywords: Any) -> Any:
            with no_leaks(strict=self._strict):
                return function(*args, **keywords)

        async def awaited(*args: Any, **keywords: Any) -> Any:
            with no_leaks(strict=self._strict):
                return await function(*args, **keywords)

        checked = awaited if inspect.iscoroutinefunction(function) else called
        return cast(_Function, functools.wraps(function)(checked))
