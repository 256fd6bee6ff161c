"""Turns the search's references into paths, and merges those that are alike."""

from __future__ import annotations

from typing import Any

import peek
from roots import Root
from steps import Namer, container

_MOST_STEPS = 12
_SPELLING = {
    "attribute": ".{}",
    "item": "[{}]",
    "closure": ".<closure {}>",
    "local": ".<local {}>",
    "traceback": ".__traceback__",
    "cache": ".<cache>",
    "unnamed": ".<{}>",
    "more": "…",
    "graph": "",
}
_THROUGH = {
    "closure": "a closure",
    "traceback": "an exception's traceback",
    "cache": "a functools cache",
    "graph": "the tensor's autograd graph",
}


class Path:
    """A path's last step. Paths that differ only in their keys have one `shape`."""

    def __init__(
        self,
        root: Root,
        before: Path | None,
        step: tuple[str, str],
        holder: object,
        shape: int,
    ) -> None:
        self.root, self.before, self.holder, self.shape = root, before, holder, shape
        self.kind, self.name = step
        self.length: int = before.length + 1 if before else 0


class Paths:
    def __init__(
        self, referrers: dict[int, object], links: dict[tuple[int, int], str]
    ) -> None:
        self._referrers, self._namer = referrers, Namer(links)
        self._known: dict[int, Path] = {}
        self._shapes: dict[object, int] = {}

    def through(self, holder: object, held: object) -> Path:
        """The shortest path to the holder, which may be a root, and on to what it holds."""
        way = [held, holder]
        while id(way[-1]) not in self._known and type(way[-1]) is not Root:
            way.append(self._referrers[id(way[-1])])
        path = self._known.get(id(way[-1]))
        for at in range(len(way) - 1, 0, -1):
            path = self._extend(path, way[at], way[at - 1])
            if at > 1:
                self._known[id(way[at - 1])] = path
        assert path is not None
        return path

    def _shape(self, *parts: object) -> int:
        return self._shapes.setdefault(parts, len(self._shapes))

    def _extend(self, path: Path | None, holder: Any, held: object) -> Path:
        if path is None:
            shape = self._shape(holder.kind, holder.name, holder.origin)
            return Path(holder, None, ("root", holder.name), None, shape)
        if path.kind == "graph" or path.length > _MOST_STEPS:
            return path
        outer = self._referrers.get(id(holder))
        step = self._namer.step(outer, holder, held)
        if step is None:
            return path
        # A linked list is one path, however long.
        last = path.before if path.kind == "more" and path.before else path
        if step[0] == "attribute" and step == (last.kind, last.name):
            if last is not path:
                return path
            step = ("more", "")
        elif path.length == _MOST_STEPS:
            step = ("more", "")
        if step[0] == "attribute" and type(holder) is dict and step[1] != "keys()":
            holder = outer
        shape = self._shape(path.shape, step[0], step[0] == "item" or step[1])
        return Path(path.root, path, step, holder, shape)

    def ring(self, root: Root) -> str:
        """As in `Node.parent.children[*] → Node`."""
        ring = root.ring[: 4 * _MOST_STEPS]
        steps = [
            self._namer.step(ring[at - 1], thing, root.ring[(at + 1) % len(root.ring)])
            for at, thing in enumerate(ring)
        ]
        shown = [_SPELLING[step[0]].format(step[1]) for step in steps if step]
        more = "…" if len(shown) > _MOST_STEPS else ""
        return f"{root.name}{''.join(shown[:_MOST_STEPS])}{more} → {root.name}"

    def describe(self, alike: list[Path], are_views: bool) -> tuple[str, str, str, str]:
        """The kind of the paths' root, their merged path, its short name, and a sentence."""
        levels = [alike]
        while levels[0][0].before:
            distinct = {id(p.before): p.before for p in levels[0] if p.before}
            levels.insert(0, list(distinct.values()))
        steps, root = [level[0] for level in levels], alike[0].root
        spelled = [root.name] + [
            _SPELLING[level[0].kind].format(
                level[0].name if all(p.name == level[0].name for p in level) else "*"
            )
            for level in levels[1:]
        ]
        items = [at for at, step in enumerate(steps) if step.kind == "item"]
        widest = max(
            items,
            key=lambda at: (len(levels[at]) / len(levels[at - 1]), at),
            default=len(steps),
        )
        # A path ends at its container, unless more follows the item.
        rest = "".join(spelled[widest + 1 :])
        if items and not rest and spelled[widest] == "[*]":
            del spelled[widest:]
        path = name = sentence = "".join(spelled)
        pile = container(steps[widest].holder) if items else None
        if pile:
            article = "an" if pile[0] in "AEIOaeio" else "a"
            sentence += f" ({'in ' if len(spelled) > widest else ''}{article} {pile})"
        origin = root.origin
        fields = [at for at, step in enumerate(steps[:widest]) if _is_field(step)]
        if fields:
            at = fields[-1]
            name, field = _field(steps[at], "".join(spelled[at:]))
            is_plain = root.kind != "local"
            origin = field if is_plain else f"{field}; {root.name} is {root.origin}"
        ways = [_THROUGH[step.kind] for step in steps if step.kind in _THROUGH]
        ways += ["views, which keep all of their larger bases"] if are_views else []
        if root.kind == "cycle":
            sentence = f"only a reference cycle, {self.ring(root)}, as {sentence}"
        else:
            sentence += f", {origin if root.kind != 'native' else root.origin}"
        if ways:
            sentence += f", through {' and '.join(dict.fromkeys(ways))}"
        if root.kind == "cycle":
            sentence += ". They wait for Python's collector, which goes by the number of objects and not by GPU memory: break the cycle"
        return root.kind, path, name, sentence


def _is_field(step: Path) -> bool:
    """Whether it is an attribute of one of the program's classes, or of an object of one."""
    if step.kind != "attribute" or step.name == "__class__":
        return False
    return peek.is_programs(_class_of(step.holder))


def _class_of(holder: Any) -> type:
    cls: type = holder if peek.is_a(holder, type) else type(holder)
    return cls


def _field(step: Path, onward: str) -> tuple[str, str]:
    cls = _class_of(step.holder)
    name, at = peek.name_of(cls), peek.where_assigned(cls, step.name)
    return name + onward, f"an attribute of {name}" + (f" at {at}" if at else "")
