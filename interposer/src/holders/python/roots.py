"""Where paths start, in the order in which they are tried."""

from __future__ import annotations

import _thread
import gc
import sys
from collections.abc import Callable, Iterator
from types import FrameType, TracebackType
from typing import Any

import peek


class Root:
    """`kind` is `global`, `local`, `exception`, `native` or `cycle`."""

    def __init__(self, kind: str, name: str, origin: str, target: object) -> None:
        self.kind, self.name, self.origin, self.target = kind, name, origin, target
        # For a cycle, its objects from the target onward.
        self.ring: list[object] = []


def _frames() -> list[FrameType]:
    """Outermost first. Those of an exception that ended the program count as running."""
    frames: list[FrameType] = []
    entry: TracebackType | None = vars(sys).get("last_traceback")
    while entry is not None and peek.name_of(type(entry)) == "traceback":
        frames.append(entry.tb_frame)
        entry = entry.tb_next
    threads = sys._current_frames()
    # This frame would be in a cycle with itself.
    del threads[_thread.get_ident()]
    for innermost in threads.values():
        stack = []
        frame: FrameType | None = innermost
        while frame is not None:
            stack.append(frame)
            frame = frame.f_back
        frames += reversed(stack)
    return frames


def _is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith("<hipleak")


def named_roots() -> tuple[list[Root], list[Root], list[object]]:
    """The program's variables, its libraries', and the scopes that no path should enter."""
    own: list[Root] = []
    libraries: list[Root] = []
    scopes: dict[int, object] = {}

    def add_globals(variables: dict[Any, Any] | None) -> None:
        if variables is None or id(variables) in scopes:
            return
        scopes[id(variables)] = variables
        module, file = (variables.get(key) for key in ("__name__", "__file__"))
        module = module if type(module) is str else "?"
        file = file if type(file) is str else ""
        # Python removes the script's `__file__` when it has run.
        script = vars(sys).get("argv", [])[:1]
        if module == "__main__" and not file and script and type(script[0]) is str:
            file = script[0] if script[0].endswith(".py") else ""
        is_own = module == "__main__" or file and not peek.is_library(file)
        prefix = "" if is_own else f"{module}."
        origin = f"a global of {peek.place(file) or module}"
        (own if is_own and not peek.is_library(file) else libraries).extend(
            Root("global", prefix + name, origin, value)
            for name, value in peek.named(variables)
        )

    modules = sys.modules.copy()
    for module in [modules.get("__main__"), *modules.values()]:
        if peek.is_a(module, peek.Module):
            add_globals(peek.native(module, peek.Module, "__dict__"))
            scopes[id(module)] = module
    plugin = modules.get("hipleak.pytest_plugin")
    fixtures = peek.named(vars(plugin).get("_fixture_values")) if plugin else []
    own.extend(Root("local", name, "a fixture", value) for name, value in fixtures)
    for frame in _frames():
        scopes[id(frame)] = frame
        # A notebook's and a profiled script's globals are no module's.
        add_globals(frame.f_globals if type(frame.f_globals) is dict else None)
        file = frame.f_code.co_filename
        at = peek.place(file, frame.f_lineno)
        origin = f"a local of {peek.function_of(frame)} at {at}"
        (libraries if peek.is_library(file) else own).extend(
            Root("local", name, origin, value) for name, value in peek.locals_of(frame)
        )
    for handled in vars(sys).get("_current_exceptions", dict)().values():
        error = handled[1] if type(handled) is tuple else handled
        name = f"<{peek.name_of(type(error))}>"
        own.append(Root("exception", name, "the exception being handled", error))
    return own, libraries, list(scopes.values())


class Unreached:
    """The objects that no variable leads to, told apart as the collector would."""

    def __init__(
        self,
        objects: list[object],
        seen: dict[int, object],
        check_time: Callable[[], None],
    ) -> None:
        objects[:] = [
            thing
            for thing in objects
            if id(thing) not in seen
            and not (type(thing) is peek.Frame and _is_ours(thing))
        ]
        # Its count shows how many references are those of the counting itself.
        objects.append([])
        counts = list(map(sys.getrefcount, objects))
        self._outside = {id(o): n - counts[-1] for o, n in zip(objects, counts)}
        self._referrers: dict[int, object] = {}
        for thing in objects:
            check_time()
            for key in map(id, gc.get_referents(thing)):
                if key in self._outside:
                    self._outside[key] -= 1
                    self._referrers[key] = thing
        self._objects, self._seen, self._check_time = objects, seen, check_time

    def held_natively(self) -> Iterator[Root]:
        for thing in self._objects:
            if self._outside[id(thing)] > 0:
                name = f"<{peek.name_of(type(thing))}>"
                yield Root("native", name, "which only native code refers to", thing)

    def cycles(self) -> Iterator[Root]:
        """Ask once all else has been seen: each object left is in a cycle, or below one."""
        visited: set[int] = set()
        for thing in self._objects:
            self._check_time()
            way: list[object] = []
            while id(thing) not in visited and id(thing) not in self._seen:
                visited.add(id(thing))
                way.append(thing)
                thing = self._referrers.get(id(thing), thing)
            ring = [at for at, member in enumerate(way) if member is thing]
            if ring:
                yield _cycle(way[ring[0] :][::-1])


def _cycle(ring: list[object]) -> Root:
    """It starts at the object that says most: of a class, or else a function or an error."""

    def is_plain(thing: object) -> tuple[bool, bool]:
        is_built_in = peek.full_name(type(thing)).startswith("builtins.")
        tells = type(thing) is peek.Function or peek.is_a(thing, BaseException)
        return is_built_in, not tells

    start = min(range(len(ring)), key=lambda at: is_plain(ring[at]))
    first: Any = ring[start]
    is_function = type(first) is peek.Function
    name = first.__qualname__ if is_function else peek.name_of(type(first))
    root = Root("cycle", name, "", first)
    root.ring = ring[start:] + ring[:start]
    return root
