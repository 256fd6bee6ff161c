"""Holds the interpreter still, and makes modules of the files beside it.

Python's import system would run the program's hooks, and leave traces in `sys.modules`. So those files
import only each other, Python's built-in modules, and what annotations need.
"""

import builtins
import sys

# How long another thread waits before it takes the interpreter from the search.
_TURN_SECONDS = 0.5


class _ForAnnotations:
    def __getattr__(self, name: str) -> None:
        return None


_modules: "dict[str, object]" = dict.fromkeys(
    ("__future__", "collections.abc", "types", "typing"), _ForAnnotations()
)


def _import(name: str, *_: object) -> object:
    known = _modules.get(name) or sys.modules.get(name)
    return known or sys.modules["_frozen_importlib"]._builtin_from_name(name)


def load(name: str, source: str) -> object:
    module = _modules[name] = type(sys)(name)
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
    exec(compile(source, f"<hipleak {name}>", "exec"), vars(module))  # noqa: S102
    return module


def pause() -> "tuple[float, bool]":
    """Returns what `resume` needs."""
    gc = vars(_import("gc"))
    before = sys.getswitchinterval(), gc["isenabled"]()
    sys.setswitchinterval(_TURN_SECONDS)
    # A collection would run the program's finalizers, and free what waits for it.
    gc["disable"]()
    return before


def resume(interval: float, was_collecting: bool) -> None:
    # Python cuts it to whole microseconds.
    sys.setswitchinterval(interval + 1e-7)
    if was_collecting:
        vars(_import("gc"))["enable"]()
