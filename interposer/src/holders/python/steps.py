"""Names the reference from one object to another."""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING, Any

import peek
from owners import GRAPH

if TYPE_CHECKING:
    # Its kind, and its name or key. None where Python's source would show no step.
    Step = tuple[str, str] | None

_LONGEST_NAME_KEY = 24
_SHORTENED_KEY = 8
_LONGEST_RECORD = 4
_FRAME_OF = {
    "generator": "gi_frame",
    "coroutine": "cr_frame",
    "async_generator": "ag_frame",
}
_SEQUENCES = (
    "builtins.list",
    "builtins.set",
    "builtins.frozenset",
    "collections.deque",
)
_OF_EXCEPTION = ("__context__", "__cause__", "args")
_CACHE = "functools._lru_cache_wrapper"
ANY_ITEM = ("item", "*")


def _key(key: object) -> str:
    """A key may be a prompt or a user's name, so only what looks like a word stays whole."""
    if type(key) is not str:
        return "*"
    is_word = len(key) <= _LONGEST_NAME_KEY and key.isidentifier()
    is_whole = is_word or len(key) <= _SHORTENED_KEY
    return f'"{key}"' if is_whole else f'"{key[:_SHORTENED_KEY]}…"'


def container(thing: object) -> str | None:
    """As in `list of 3,000`."""
    for base in peek.bases(type(thing)):
        if peek.full_name(base) in (*_SEQUENCES, "builtins.tuple", "builtins.dict"):
            length = peek.members(base)["__len__"](thing)
            return f"{peek.name_of(type(thing))} of {length:,}"
    return None


class Namer:
    def __init__(self, links: dict[tuple[int, int], str]) -> None:
        self._links = links
        self._tables: dict[int, tuple[dict[int, Step], Step]] = {}

    def step(self, outer: object, holder: object, held: object) -> Step:
        """`outer` is what refers to the holder, which says what a dict or a tuple is for."""
        link = self._links.get((id(holder), id(held)))
        if link is not None:
            return ("graph", "") if link == GRAPH else ("attribute", link)
        if id(holder) not in self._tables:
            self._tables[id(holder)] = _table(outer, holder)
        named, otherwise = self._tables[id(holder)]
        if otherwise == ("unnamed", ""):
            otherwise = ("unnamed", peek.name_of(type(held)))
        return named.get(id(held), otherwise)


def _table(outer: Any, holder: Any) -> tuple[dict[int, Step], Step]:
    """The step to each object that the holder names, and the step to any other."""
    kind, outer_kind = peek.full_name(type(holder)), peek.full_name(type(outer))
    is_scope = type(holder) is dict and (
        peek.attribute_dict(outer) is holder or peek.is_a(outer, type)
    )
    if is_scope:
        return _attributes(peek.named(holder)), None
    if kind in ("builtins.cell", "builtins.traceback"):
        return {}, None
    if type(holder) is dict and outer_kind == _CACHE:
        return {}, None
    if type(outer) is peek.Function and holder is outer.__closure__:
        names = zip(outer.__code__.co_freevars, holder)
        return {id(cell): ("closure", name) for name, cell in names}, None
    if type(holder) is peek.Frame:
        return _locals(holder, holder), None
    if kind.partition("builtins.")[2] in _FRAME_OF:
        frame = getattr(holder, _FRAME_OF[peek.name_of(type(holder))])
        return _locals(holder, frame) if frame is not None else {}, None
    return _of_object(holder)


def _attributes(pairs: list[tuple[str, object]]) -> dict[int, Step]:
    return {id(value): ("attribute", name) for name, value in reversed(pairs)}


def _locals(holder: object, frame: Any) -> dict[int, Step]:
    function = peek.function_of(frame)
    table: dict[int, Step] = {
        id(value): ("local", f"{name} of {function}")
        for name, value in peek.locals_of(frame)
    }
    for cell in gc.get_referents(holder):
        if peek.full_name(type(cell)) == "builtins.cell":
            for value in gc.get_referents(cell):
                table[id(cell)] = table.get(id(value))
    return table


def _of_object(holder: Any) -> tuple[dict[int, Step], Step]:
    kinds = [peek.full_name(base) for base in peek.bases(type(holder))]
    variables = peek.attribute_dict(holder)
    table = _attributes([*peek.named(variables), *peek.slots(holder)])
    table[id(type(holder))] = ("attribute", "__class__")
    table[id(variables)] = None
    otherwise: Step = ("unnamed", "")
    if "builtins.dict" in kinds:
        items = list(dict.items(holder))
        table.update((id(value), ("item", _key(key))) for key, value in items)
        otherwise = ("attribute", "keys()")
    elif "builtins.tuple" in kinds:
        if tuple.__len__(holder) <= _LONGEST_RECORD:
            numbered = enumerate(tuple.__iter__(holder))
            table.update((id(value), ("item", str(at))) for at, value in numbered)
        otherwise = ANY_ITEM
    elif any(kind in _SEQUENCES for kind in kinds):
        otherwise = ANY_ITEM
    elif "builtins.type" in kinds:
        otherwise = None
    elif _CACHE in kinds:
        otherwise = ("cache", "")
    elif "builtins.BaseException" in kinds:
        parts = [(n, peek.native(holder, BaseException, n)) for n in _OF_EXCEPTION]
        table.update(_attributes(parts))
        traceback = peek.native(holder, BaseException, "__traceback__")
        table[id(traceback)] = ("traceback", "")
    elif type(holder) is peek.Function:
        table[id(holder.__closure__)] = None
        table[id(holder.__defaults__)] = ("attribute", "__defaults__")
        table[id(holder.__kwdefaults__)] = ("attribute", "__kwdefaults__")
    return table, otherwise
