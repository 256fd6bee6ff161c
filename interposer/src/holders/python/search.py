"""Finds the shortest paths from Python's variables to the owners of live handles."""

from __future__ import annotations

import atexit
import gc
import time
from collections.abc import Callable, Iterable
from typing import Any

import owners
from paths import Path, Paths
from roots import Root, Unreached, named_roots

_MOST_KEEPERS = 8
_MOST_WAYS_TO_A_BLOCK = 4
_LEAVES = frozenset(
    map(id, (str, int, float, bool, bytes, type(None), type((lambda: 0).__code__)))
)


class OutOfTime(Exception):
    pass


class Block:
    def __init__(self, site: int, address: int, size: int) -> None:
        self.site, self.address, self.size = site, address, size
        # Each is a referrer, an owner, and whether that shows only a part of the block.
        self.ways: list[tuple[object, object, bool]] = []
        # Roots that are tried later add no more ways.
        self.is_settled = False


class Search:
    """Breadth first, so the first way to each object is a shortest one."""

    def __init__(self, blocks: list[Block], focus: int, deadline: float) -> None:
        self._focus = [block for block in blocks if block.site == focus]
        self._blocks = sorted(blocks, key=lambda block: block.address)
        self._deadline = deadline
        self._missing = len(blocks)
        self._ticks = 0
        self.referrers: dict[int, object] = {}
        self.links: dict[tuple[int, int], str] = {}
        # An id means nothing once its object has gone.
        self._alive: list[object] = []
        self._readers: dict[int, Any] = {}
        self._owned: dict[int, list[tuple[Block, bool]]] = {}
        self._linked: dict[int, list[object]] = {}

    def run(self) -> bool:
        """Returns whether it has looked everywhere."""
        own, libraries, scopes = named_roots()
        everything = gc.get_objects()
        # A search that entered its own tables would end up in a cycle.
        ours = [self, vars(self), *vars(self).values(), *self._blocks]
        ours += [block.ways for block in self._blocks]
        self.referrers.update(dict.fromkeys(map(id, (*scopes, *ours))))
        try:
            if self._spread(own) or self._spread(libraries):
                return False
            unreached = Unreached(everything, self.referrers, self._check_time)
            if not self._spread(unreached.held_natively()):
                self._spread(unreached.cycles())
                return True
            return False
        finally:
            # What is on a path stays, as a referrer or an owner.
            everything.clear()
            self._alive.clear()

    def _check_time(self) -> None:
        self._ticks = 0
        if time.thread_time() > self._deadline:
            raise OutOfTime

    def _spread(self, roots: Iterable[Root]) -> bool:
        """Returns whether every block now has an owner, or most of those in focus."""
        level = self._beyond([(root, [root.target]) for root in roots])
        while level and self._missing:
            level = self._beyond(zip(level, map(gc.get_referents, level)))
        for block in self._blocks:
            block.is_settled = bool(block.ways)
        found = sum(block.is_settled for block in self._focus)
        return not self._missing or 2 * found > len(self._focus)

    def _beyond(self, holders: Iterable[tuple[object, list[object]]]) -> list[object]:
        """The next level. Every reference of the process passes through this loop."""
        level: list[object] = []
        self._alive.append(level)
        referrers, readers = self.referrers, self._readers
        linked, owned, leaves = self._linked, self._owned, _LEAVES
        for holder, held in holders:
            if linked and id(holder) in linked:
                held += linked[id(holder)]
            for thing in held:
                kind = id(type(thing))
                if kind in leaves:
                    continue
                key = id(thing)
                if key not in referrers:
                    referrers[key] = holder
                    level.append(thing)
                    if not len(level) % 512:
                        self._check_time()
                    if kind not in readers:
                        readers[kind] = owners.reader_of(type(thing))
                    if readers[kind] is None:
                        continue
                    self._read(thing, readers[kind])
                if key in owned:
                    self._add_way(holder, thing)
            self._ticks += len(held) + 1
            if self._ticks > 4096:
                self._check_time()
        return level

    def _add_way(self, holder: object, owner: object) -> None:
        # That native code holds an owner says no more than that it holds the block.
        if type(holder) is Root and holder.kind == "native":
            return
        for block, is_view in self._owned[id(owner)]:
            self._missing -= not block.ways
            if len(block.ways) < _MOST_WAYS_TO_A_BLOCK and not block.is_settled:
                block.ways.append((holder, owner, is_view))

    def _read(self, thing: object, reader: Any) -> None:
        for fact in owners.read(thing, reader):
            if isinstance(fact, owners.Link):
                self._linked.setdefault(id(thing), []).append(fact.target)
                self.links[id(thing), id(fact.target)] = fact.name
                continue
            block = self._block_at(fact.address)
            if block and (block.address == fact.address or not fact.is_exact):
                # Allocators round a size up to 512 bytes, and PyTorch a large one further.
                is_view = 0 < fact.shown <= (block.size - 512) // 2
                self._owned.setdefault(id(thing), []).append((block, is_view))

    def _block_at(self, address: int) -> Block | None:
        low, high = 0, len(self._blocks)
        while low < high:
            middle = (low + high) // 2
            if self._blocks[middle].address <= address:
                low = middle + 1
            else:
                high = middle
        block = self._blocks[low - 1] if low else None
        return block if block and address - block.address < max(block.size, 1) else None


def _keepers(blocks: list[Block], paths: Paths, rest: str) -> list[tuple[object, ...]]:
    """Of several ways to a block, the one that most of its site's blocks share counts."""
    choices = [
        [(paths.through(*way[:2]), way[2]) for way in block.ways] for block in blocks
    ]
    votes: dict[int, int] = {}
    for ways in choices:
        for shape in {path.shape for path, _ in ways}:
            votes[shape] = votes.get(shape, 0) + 1
    groups: dict[int | None, list[tuple[int, Path | None, bool]]] = {}
    for block, ways in zip(blocks, choices):
        best = max(ways, key=lambda way: votes[way[0].shape], default=(None, False))
        groups.setdefault(best[0].shape if best[0] else None, []).append(
            (block.size, *best)
        )
    sized = [(sum(size for size, *_ in group), group) for group in groups.values()]
    sized.sort(key=lambda pair: (-pair[0], -len(pair[1])))
    rows: list[tuple[object, ...]] = []
    for size, group in sized[:_MOST_KEEPERS]:
        alike = [path for _, path, _ in group if path]
        are_views = all(is_view for *_, is_view in group)
        words = paths.describe(alike, are_views) if alike else (rest, "", "", "")
        rows.append((len(group), size, *words))
    return rows


def _answer(request: str, focus: int, seconds: float) -> str:
    start = time.thread_time()
    blocks = [Block(*map(int, line.split())) for line in request.splitlines()]
    search = Search(blocks, focus, start + 0.8 * seconds)
    try:
        rest = "nothing" if search.run() else "unknown"
    except OutOfTime:
        rest = "unknown"
    sites: dict[int, list[Block]] = {}
    for block in blocks:
        sites.setdefault(block.site, []).append(block)
    paths = Paths(search.referrers, search.links)
    lines: list[str] = []
    for site, of_site in sorted(sites.items(), key=lambda pair: -len(pair[1])):
        if lines and time.thread_time() > start + seconds:
            break
        for row in _keepers(of_site, paths, rest):
            lines.append("\t".join(map(_printable, (site, *row))))
    return "\n".join(lines)


def _printable(field: object) -> str:
    return "".join(c if c.isprintable() else "?" for c in str(field)[:1000])


def answer(request: str, focus: int, seconds: float) -> str:
    """From lines of `site address bytes` to lines of `site count bytes root path name sentence`.

    Unless `focus` is -1, other sites get only what is found on the way to that one.
    """
    guards = owners.guards()
    for guard in guards:
        guard.__enter__()
    try:
        return _answer(request, focus, seconds)
    finally:
        for guard in reversed(guards):
            guard.__exit__(None, None, None)


def call_at_exit(callback: Callable[[], object]) -> None:
    atexit.register(callback)
