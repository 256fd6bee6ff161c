"""What a long-lived object makes on first use and then keeps: its state, and no leak."""

from __future__ import annotations

import gc
import sys
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

# A larger fixture is not looked into, since each test would wait for that.
_MAX_OBJECTS = 200_000
_ARRAYS = {"cupy.ndarray", "torch.Tensor", "jax.Array", "jaxlib._jax.ArrayImpl"}
_SEQUENCES = (list, tuple, deque, set, frozenset)

# An object, a hash of the way to it, and whether that way leads through something that has grown.
_Place = tuple[Any, int, bool]


class _Array:
    """What is known of an array, without keeping it alive."""

    def __init__(self, array: object) -> None:
        self.get = weakref.ref(array)
        self.size = _size(array)

    def references(self) -> int:
        return sys.getrefcount(self.get())


class Fixture:
    """A fixture's value, as a test found it. It keeps no array alive."""

    def __init__(self, value: object) -> None:
        self._lengths: dict[int, int] = {}
        self._arrays: dict[int, _Array] = {}
        self._is_whole = self._survey(value)
        self._references = {
            way: array.references() for way, array in self._arrays.items()
        }

    def _survey(self, value: object) -> bool:
        lengths, arrays = {}, {}
        for number, (thing, way, _) in enumerate(self._walk(value)):
            if number == _MAX_OBJECTS:
                return False
            if _is_array(type(thing)):
                arrays[way] = _Array(thing)
            elif issubclass(type(thing), (dict, *_SEQUENCES)):
                lengths[way] = len(thing)
        self._lengths, self._arrays = lengths, arrays
        return True

    def state(self, value: object) -> set[int]:
        """The addresses of the arrays that are the first in their place, or only took another's."""
        arrays = [
            (_Array(thing), way, has_grown)
            for thing, way, has_grown in (self._walk(value) if self._is_whole else ())
            if _is_array(type(thing))
        ]
        state: set[int] = set()
        piled_up: set[int] = set()
        for array, way, has_grown in arrays:
            if has_grown:
                piled_up.update(_addresses(array.get()))
            elif way not in self._arrays or self._replaces(array, way):
                state.update(_addresses(array.get()))
        return state - piled_up

    def _replaces(self, array: _Array, way: int) -> bool:
        earlier = self._arrays[way]
        # Something else had it before the test, such as another fixture, and has not taken this one.
        was_shared = array.references() < self._references[way]
        return array.size <= earlier.size and (earlier.get() is None or was_shared)

    def _walk(self, value: object) -> Iterator[_Place]:
        waiting: deque[_Place] = deque([(value, 0, False)])
        seen = set()
        # What a `defaultdict` adds was as good as there, and empty.
        defaults = set()
        while waiting:
            thing, way, has_grown = place = waiting.popleft()
            yield place
            if (id(thing), has_grown) in seen or _is_array(type(thing)):
                continue
            seen.add((id(thing), has_grown))
            length = self._lengths.get(way, 0 if way in defaults else None)
            for key, part, is_added in _parts(thing, length, len(self._arrays)):
                if (
                    gc.is_tracked(part)
                    or type(part) in (dict, tuple)
                    or _is_array(type(part))
                ):
                    waiting.append((part, hash((way, key)), has_grown or is_added))
                    if type(thing) is defaultdict and type(part) in (list, deque):
                        defaults.add(hash((way, key)))


def _parts(
    thing: Any, length: int | None, arrays: int
) -> Iterable[tuple[object, object, bool]]:
    """Each with its key, and whether it may be an addition to a collection of that length."""
    cls = type(thing)
    if issubclass(cls, dict):
        # An empty one may get an entry for each of the fixture's arrays, as an optimizer's does.
        has_grown = length is not None and dict.__len__(thing) > (length or arrays)
        return [
            (
                key if type(key) in (str, int) else id(key),
                part,
                has_grown and not _is_name(key),
            )
            for key, part in list(dict.items(thing))
        ]
    for base in _SEQUENCES:
        if issubclass(cls, base):
            items = list(base.__iter__(thing))
            is_bounded = base is deque and thing.maxlen is not None
            has_grown = length is not None and len(items) > length and not is_bounded
            return [(key, part, has_grown) for key, part in enumerate(items)]
    is_pytests = str(cls.__module__).startswith(("_pytest", "pluggy"))
    if is_pytests or issubclass(cls, (type, ModuleType, FrameType, CodeType)):
        return ()
    if cls is FunctionType:
        return [(key, cell, False) for key, cell in enumerate(thing.__closure__ or ())]
    with suppress(AttributeError, TypeError):
        return _parts(object.__getattribute__(thing, "__dict__"), None, arrays)
    return [(key, part, False) for key, part in enumerate(gc.get_referents(thing))]


def _is_name(key: object) -> bool:
    """A program has only so many names, but no end of numbers."""
    return type(key) is str and not any(character.isdigit() for character in key)


_is_array_by_class: weakref.WeakKeyDictionary[type, bool] = weakref.WeakKeyDictionary()


def _is_array(cls: type) -> bool:
    if cls not in _is_array_by_class:
        names = (f"{base.__module__}.{base.__name__}" for base in cls.__mro__)
        _is_array_by_class[cls] = not _ARRAYS.isdisjoint(names)
    return _is_array_by_class[cls]


def _size(array: Any) -> int:
    with suppress(AttributeError, RuntimeError, TypeError):
        return int(array.nbytes)
    return 0


def _addresses(array: Any) -> list[int]:
    """None where the framework refuses, as for what is deleted or has no storage."""
    with suppress(AttributeError, RuntimeError, TypeError, ValueError):
        if hasattr(array, "untyped_storage"):
            return [array.untyped_storage().data_ptr()]
        if hasattr(array, "addressable_shards"):
            return [
                shard.data.unsafe_buffer_pointer() for shard in array.addressable_shards
            ]
        return [array.data.ptr]
    return []


def of_pytorch() -> set[int]:
    """The addresses of gradients and optimizers' state. If the parameters are new, those are the leak."""
    torch = sys.modules.get("torch")
    if torch is None:
        return set()
    gradients, state = [], []
    for thing in gc.get_objects():
        if issubclass(type(thing), torch.Tensor):
            if thing.is_leaf and thing.grad is not None:
                gradients.append(thing.grad)
        elif issubclass(type(thing), torch.optim.Optimizer):
            state += [
                part
                for each in vars(thing).get("state", {}).values()
                if type(each) is dict
                for part in each.values()
            ]
    # A gradient that the program also keeps will outlive its parameter's use of it.
    keepers = [
        other for other in gc.get_referrers(*gradients) if other is not gradients
    ]
    kept = {id(part) for part in gc.get_referents(*keepers)}
    state += [gradient for gradient in gradients if id(gradient) not in kept]
    return {
        address
        for part in state
        if _is_array(type(part))
        for address in _addresses(part)
    }
