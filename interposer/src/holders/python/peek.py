"""Looks at an object without running any code of its class or metaclass.

That rules out `isinstance`, `getattr`, `==`, `len` and truth tests on what the program
made, and hashing it. Types are told apart by their `id`.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

_OF_TYPE = vars(type)
Function = type(lambda: None)
Frame = type(sys._getframe())
Module = type(sys)
_Member = type(vars(Function)["__globals__"])
_NativeGetter = type(vars(Function)["__code__"])
_HAS_OWN_LOCALS = 1
_LIBRARY_FOLDERS = ("/site-packages/", "/dist-packages/", "/lib/python3", "<frozen ")


def bases(cls: type) -> tuple[type, ...]:
    """The class itself, and then those that it inherits from."""
    return _OF_TYPE["__mro__"].__get__(cls) or ()


def members(cls: type) -> dict[str, Any]:
    return _OF_TYPE["__dict__"].__get__(cls) or {}


def name_of(cls: type) -> str:
    return str.__str__(_OF_TYPE["__name__"].__get__(cls))


def full_name(cls: type) -> str:
    try:
        module = _OF_TYPE["__module__"].__get__(cls)
    except AttributeError:
        module = None
    return f"{module if type(module) is str else ''}.{name_of(cls)}"


def is_a(thing: object, cls: type) -> bool:
    return any(base is cls for base in bases(type(thing)))


def native(thing: object, cls: type, name: str) -> Any:
    """An attribute as the native class `cls` defines it, whatever a subclass does."""
    return members(cls)[name].__get__(thing)


def attribute_dict(thing: object) -> dict[Any, Any] | None:
    for base in bases(type(thing)):
        getter = members(base).get("__dict__")
        if type(getter) is _NativeGetter or type(getter) is _Member:
            found = getter.__get__(thing)
            return found if type(found) is dict else None
    return None


def slots(thing: object) -> list[tuple[str, object]]:
    """Its `__slots__`, and the plain fields of its native classes."""
    found = []
    for base in bases(type(thing)):
        for name, getter in members(base).items():
            if type(getter) is _Member:
                try:
                    found.append((name, getter.__get__(thing)))
                except (AttributeError, TypeError):
                    continue
    return found


def named(variables: dict[Any, Any] | None) -> list[tuple[str, object]]:
    return [pair for pair in list((variables or {}).items()) if type(pair[0]) is str]


def locals_of(frame: FrameType) -> list[tuple[str, object]]:
    """Nothing for a module's or a class's body."""
    code = frame.f_code
    if not code.co_flags & _HAS_OWN_LOCALS:
        return []
    variables = frame.f_locals
    found = named(variables)
    # Until 3.12 the frame keeps this copy, which would keep the values alive. It is
    # filled again whenever it is asked for, but the program or a debugger may have it.
    is_ours = sys.getrefcount(variables) <= 3 and frame.f_trace is None
    if type(variables) is dict and is_ours:
        for name in code.co_varnames + code.co_cellvars + code.co_freevars:
            variables.pop(name, None)
    return found


def is_library(file: str) -> bool:
    return any(folder in file for folder in _LIBRARY_FOLDERS)


def is_programs(cls: type) -> bool:
    name = full_name(cls).rpartition(".")[0]
    module = sys.modules.get(name)
    variables = native(module, Module, "__dict__") if is_a(module, Module) else {}
    file = variables.get("__file__")
    return name == "__main__" or (type(file) is str and not is_library(file))


def place(file: str, line: int | None = None) -> str:
    return file.rpartition("/")[2] + (f":{line}" if line else "")


def function_of(frame: FrameType) -> str:
    return getattr(frame.f_code, "co_qualname", frame.f_code.co_name)


def where_assigned(cls: type, attribute: str) -> str | None:
    """The line at which a method, `__init__` if it can be, sets the attribute."""
    opcodes = (
        vars(sys.modules["opcode"]).get("opmap") if "opcode" in sys.modules else {}
    )
    store = (opcodes or {}).get("STORE_ATTR")
    methods = [pair for base in bases(cls) for pair in members(base).items()]
    for _, method in sorted(methods, key=lambda pair: pair[0] != "__init__"):
        if type(method) is not Function or attribute not in method.__code__.co_names:
            continue
        code = method.__code__
        if is_library(code.co_filename):
            continue
        if store is None or not hasattr(code, "co_lines"):
            return place(code.co_filename, code.co_firstlineno)
        wanted = (store, code.co_names.index(attribute) % 256)
        for start, end, line in code.co_lines():
            instructions = code.co_code[start:end]
            if wanted in zip(instructions[::2], instructions[1::2]):
                return place(code.co_filename, line)
    return None
