"""Each measure yields rows of the table. What it compares is run in turn, round after round."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

from rig import LEAKS_FOUND, Command, Rig, Run

ROUNDS = int(os.environ.get("ROUNDS", "7"))
LAUNCH_ROUNDS = 60
MILLION = 1_000_000
SHAPES = [
    ("Depth 20, one stack", 20, "hot", 1),
    ("Depth 20, 4,096 stacks", 20, "varied", 1),
    ("Depth 60, one stack", 60, "hot", 1),
    ("Depth 60, 4,096 stacks", 60, "varied", 1),
    ("Depth 20, 4,096 stacks, two threads", 20, "varied", 2),
    ("Depth 60, 4,096 stacks with frames of different sizes", 60, "uneven", 1),
]
# The last is no part of the mean.
SHAPES_IN_MEAN = 5


@dataclass
class Row:
    measure: str
    samples: Sequence[float]
    # A format for one number, and what follows it.
    digits: str = ".2f"
    unit: str = ""
    at_most: float | None = None


@dataclass
class Shape:
    """The nanoseconds that each tool adds to a pair, by round."""

    name: str
    ours: list[float]
    heaptrack: list[float]

    @property
    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.ours, self.heaptrack)]


def added_ns(
    rig: Rig, tool: Callable[[Command], Run], loop: Command, threads: int, each: int
) -> float:
    """The CPU time that the tool adds to one of `each` pairs on every thread."""

    def per_pair(start: Callable[[Command], Run]) -> float:
        # A run of one pair takes out the cost of starting and stopping.
        whole, fixed = (start([*loop, threads, count]) for count in (each, 1))
        return (whole.cpu_seconds - fixed.cpu_seconds) * 1e9 / (threads * each)

    return per_pair(tool) - per_pair(rig.run)


def pairs(rig: Rig) -> Iterator[Row | Shape]:
    program = rig.build("mock/hostile/bench")
    shapes = [Shape(name, [], []) for name, *_ in SHAPES]
    for _ in range(ROUNDS):
        for shape, (_name, depth, stacks, threads) in zip(shapes, SHAPES):
            for tool, api, times in (
                (rig.watch, "hip", shape.ours),
                (rig.heaptrack, "malloc", shape.heaptrack),
            ):
                loop = [program, api, depth, stacks]
                times.append(added_ns(rig, tool, loop, threads, MILLION // threads))
    by_round = zip(*(shape.ratios for shape in shapes[:SHAPES_IN_MEAN]))
    means = [geometric_mean(ratios) for ratios in by_round]
    worst = max((shape.ratios for shape in shapes[:SHAPES_IN_MEAN]), key=median)
    title = "Time added to an allocate and free pair, over heaptrack's"
    yield Row(f"{title}: mean of five shapes", means, at_most=0.35)
    yield Row("The same, in the worst of the five", worst, at_most=0.5)
    yield from shapes


def threads(rig: Rig) -> Iterator[Row]:
    """Only as many threads as there are cores, since the others would not contend."""
    loop = [rig.build("mock/hostile/bench"), "hip", 20, "varied"]
    targets = {2: 1.25, 16: 2}
    counts = [1, *(n for n in targets if n <= len(os.sched_getaffinity(0)))]
    rounds = [
        [added_ns(rig, rig.watch, loop, count, MILLION) for count in counts]
        for _ in range(ROUNDS)
    ]
    for position, count in enumerate(counts[1:], 1):
        ratios = [times[position] / times[0] for times in rounds]
        title = f"CPU time added to a pair, {count} threads over one"
        yield Row(title, ratios, at_most=targets[count])


def real_pairs(rig: Rig) -> Iterator[Row]:
    """Here the ledger works too."""
    loop = [rig.build(f"{rig.runtime}/hostile/bench"), "hip", 20, "varied", 1, 200_000]

    def per_pair(command: Command) -> float:
        return float(rig.run(command, rig.gpu()).output.split()[0]) / 1e3

    rounds = [(per_pair(loop), per_pair(rig.watching(loop))) for _ in range(ROUNDS)]
    added = [watched - bare for bare, watched in rounds]
    yield Row("Time added to a pair on the real runtime", added, unit=" µs")
    yield Row("The bare pair there", [bare for bare, _ in rounds], unit=" µs")


def launches(rig: Rig) -> Iterator[Row]:
    """The runtime's speed drifts by far more than the target, so two processes take short turns."""
    bare: Command = [rig.build(f"{rig.runtime}/bench/launches")]
    env = rig.gpu()

    def median_ratios(watched_first: bool) -> list[float]:
        order = slice(None, None, 1 if watched_first else -1)
        turns = rig.take_turns([rig.watching(bare), bare][order], env, 60)[order]
        ratios = [
            [ours / alone for ours, alone in zip(*figures)] for figures in zip(*turns)
        ]
        return [median(column) for column in zip(*ratios)]

    whole, busy = zip(*(median_ratios(n % 2 == 0) for n in range(LAUNCH_ROUNDS)))
    title = "A launch-bound loop on the real runtime, over the bare run"
    yield Row(title, whole, ".3f", at_most=1.03)
    yield Row("The same, leaving out its waits for the GPU", busy, ".3f")


def memory(rig: Rig) -> Iterator[Row]:
    for millions in (1, 10):
        command = [rig.build("mock/bench/handles"), millions * MILLION, 1]
        preload = {"LD_PRELOAD": str(rig.library), "TMPDIR": str(rig.scratch)}
        bare_bytes = rig.run(command).peak_bytes
        watched = rig.watch(command, status=LEAKS_FOUND)
        for title, peak_bytes in (
            (
                f"Memory for each live handle, at {millions} million",
                int(watched.output) * 1024,
            ),
            (
                "The same, a bare preload's report at exit included",
                rig.run(command, preload).peak_bytes,
            ),
        ):
            each = (peak_bytes - bare_bytes) / (millions * MILLION)
            yield Row(title, [each], ".0f", " B", at_most=128)


def recording(rig: Rig) -> Iterator[Row]:
    def size(count: int) -> int:
        rig.watch([rig.build("mock/hostile/bench"), "hip", 20, "varied", 1, count])
        return sum(path.stat().st_size for path in rig.recordings.rglob("*.rec"))

    title = "Recording after 10 million pairs, over that after 1 million"
    yield Row(title, [size(10 * MILLION) / size(MILLION)], at_most=1.1)


def startup(rig: Rig) -> Iterator[Row]:
    def added_ms() -> float:
        preloaded = rig.run(["true"], {"LD_PRELOAD": str(rig.library)})
        return (preloaded.cpu_seconds - rig.run(["true"]).cpu_seconds) * 1e3

    rounds = [median(added_ms() for _ in range(100)) for _ in range(ROUNDS)]
    title = "Time added to a process that makes no HIP call"
    yield Row(title, rounds, unit=" ms", at_most=1)


def scaling(rig: Rig) -> Iterator[Row]:
    handles = rig.build("mock/bench/handles")
    repeat = 'for _ in $(seq "$1"); do "$0" 100 100; done'
    cases: list[tuple[str, int, Callable[[int], Command]]] = [
        ("handles", 500_000, lambda count: [handles, count, 1]),
        ("sites", 10_000, lambda count: [handles, count, count]),
        ("processes", 100, lambda count: ["sh", "-c", repeat, handles, count]),
    ]
    for what, few, command in cases:
        folders = [rig.scratch / f"{count} {what}" for count in (few, 10 * few)]
        for count, folder in zip((few, 10 * few), folders):
            rig.watch(command(count), status=LEAKS_FOUND)
            rig.recordings.rename(folder)
        for output, flags in [("`report`", []), ("The page", ["--output", "p.html"])]:
            rounds = [
                [rig.run([rig.hipleak, "report", folder, *flags]) for folder in folders]
                for _ in range(ROUNDS)
            ]
            times = [large.cpu_seconds / small.cpu_seconds for small, large in rounds]
            peaks = [large.peak_bytes / small.peak_bytes for small, large in rounds]
            title = f"{output} on {10 * few:,} {what}"
            yield Row(title, [large.cpu_seconds for _, large in rounds], unit=" s")
            yield Row(f"The same, over {few:,}", times, ".1f", at_most=12)
            yield Row(f"Its peak memory, over {few:,}", peaks, ".1f", at_most=12)


def python(rig: Rig) -> Iterator[Row]:
    script = Path("test-apps/bench/pairs.py").resolve()
    hip = rig.build("mock/libamdhip64.so.7")
    version = "{}.{}".format(*sys.version_info)
    for depth in (2, 20):
        command = [sys.executable, script, hip, depth, 200_000]
        added = [
            (float(rig.watch(command).output) - float(rig.run(command).output)) / 1e3
            for _ in range(ROUNDS)
        ]
        title = f"Time added to a pair under {depth} frames of Python {version}"
        yield Row(title, added, unit=" µs")


def large(rig: Rig) -> Iterator[Row]:
    program = rig.build("mock/bench/large")
    sections = rig.run(["size", "-A", program]).output.splitlines()
    debug = sum(int(line.split()[1]) for line in sections if line.startswith(".debug"))
    rig.watch([program], status=LEAKS_FOUND)
    runs = [rig.run([rig.hipleak, "report", rig.recordings]) for _ in range(ROUNDS)]
    if "large_unit.cpp:" not in runs[0].output:
        raise SystemExit(f"bench: the report has no lines:\n{runs[0].output}")
    title = f"`report` on a C++ program with {debug / 1e6:.0f} MB of debug data"
    yield Row(title, [run.cpu_seconds for run in runs], unit=" s")
    peaks = [run.peak_bytes / 1e6 for run in runs]
    yield Row("The same, peak memory", peaks, ".0f", " MB")


MEASURES: list[Callable[[Rig], Iterator[Row | Shape]]] = [
    pairs,
    threads,
    real_pairs,
    launches,
    memory,
    recording,
    startup,
    scaling,
    python,
    large,
]
