"""Makes modules of the files beside it, without the program's import system.

That would run the program's hooks, and leave traces in `sys.modules`. So those files
import only each other, Python's built-in modules, and what annotations need.
"""

import builtins
import sys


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
