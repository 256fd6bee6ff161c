"""The time that hipleak adds to a framework's step. It needs the GPU to itself.

Several processes of each sort start together, and then take turns, so that neither a drift of the
machine nor the luck of one process decides.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory

from .pools import ENV, command
from .rig import Check

PROCESSES = 4
TURNS = 5
CORES = {2, 3, 4}
MOST_TORCH_RATIO = 1.05


def take_turns(
    sorts: dict[str, tuple[list[str], dict[str, str]]],
) -> dict[str, list[float]]:
    """For each sort, each of its processes' median step, in microseconds."""
    processes = [
        (
            name,
            Popen(
                words,
                env={**os.environ, **ENV, **env, "TURNS": "1"},
                stdin=PIPE,
                stdout=PIPE,
                bufsize=0,
            ),
        )
        for _ in range(PROCESSES)
        for name, (words, env) in sorts.items()
    ]
    pipes = [
        (process.stdin, process.stdout)
        for _, process in processes
        if process.stdin and process.stdout
    ]
    # The first turn, which all take at once, is the warm-up.
    for ask, _ in pipes:
        ask.write(b"\n")
    for _, answer in pipes:
        answer.readline()
    # Left to the scheduler, equal processes differ by a tenth.
    for _, process in processes:
        for thread in os.listdir(f"/proc/{process.pid}/task"):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), CORES)
    turns = [
        [ask.write(b"\n") and int(answer.readline()) for ask, answer in pipes]
        for _ in range(TURNS)
    ]
    times: dict[str, list[float]] = {name: [] for name in sorts}
    for (name, process), own in zip(processes, zip(*turns, strict=True), strict=True):
        process.kill()
        process.wait()
        times[name].append(median(own) / 1000)
    return times


def measure(program: str, steps: int) -> None:
    with TemporaryDirectory() as folder:
        preload = {
            "LD_PRELOAD": str(Path("libhipleak.so").resolve()),
            "HIPLEAK_OPTIONS": f"quiet=1:output={folder}/",
        }
        healthy = command(program, "ok", str(steps))
        sorts = {"bare": (healthy, {}), "hipleak": (healthy, preload)}
        if program.startswith("torch"):
            sorts["PyTorch's recorder"] = (command(program, "recorded", str(steps)), {})
        times = take_turns(sorts)
        assert len(os.listdir(folder)) >= PROCESSES, "nothing was recorded"
    ratios = {
        name: median(each) / median(times["bare"]) for name, each in times.items()
    }
    for name, each in times.items():
        spread = f"{min(each):.0f} to {max(each):.0f}"
        print(
            f"       {program}, {name}: {median(each):.0f} us ({spread}), {ratios[name]:.3f} times",
            flush=True,
        )
    assert not program.startswith("torch") or ratios["hipleak"] <= MOST_TORCH_RATIO


def checks() -> Iterator[Check]:
    for program, steps in [
        ("torch_train.py", 20),
        ("cupy_train.py", 50),
        ("jax_train.py", 50),
    ]:
        yield f"cost of {program}", partial(measure, program, steps)
