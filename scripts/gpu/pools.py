"""The blocks inside the pools of PyTorch, CuPy and JAX, against the frameworks' own counters."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from .rig import RESULTS, Check, Outcome, watched

KIB, MIB = 1 << 10, 1 << 20
FRAMEWORKS = Path("frameworks")
ENV = {"PYTHONPATH": "python", "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.05"}
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
WITHOUT_POOL = {
    "test_torch-uncached": {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
    "test_torch-async": {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
}
#: Each program and mode, and what it keeps at each step, where that is a round figure.
LEAKS: list[tuple[str, str, int | None]] = [
    ("torch_generate.py", "cache", None),
    ("torch_train.py", "output", 128 * KIB),
    ("torch_train.py", "graph", None),
    ("torch_train.py", "gradient", MIB),
    ("torch_train.py", "pinned", KIB),
    ("cupy_train.py", "big", MIB),
    ("cupy_train.py", "small", KIB),
    ("jax_train.py", "big", MIB),
]


def command(program: str, *arguments: str) -> list[str]:
    return [sys.executable, str(FRAMEWORKS / program), *arguments]


def run(name: str, words: list[str], env: Mapping[str, str] | None = None) -> Outcome:
    return watched(
        f"pools-{name}",
        words,
        {**ENV, "POINTS": str(RESULTS / f"points-{name}"), **(env or {})},
    )


def assert_line(site: dict[str, Any], program: str, comment: str) -> None:
    frame = site["stack"][site["culprit"]]
    text = (FRAMEWORKS / program).read_text().splitlines()[frame["line"] - 1]
    assert frame["file"].endswith(program) and text.endswith(comment), frame


def check_leak(program: str, mode: str, per_step: int | None) -> None:
    outcome = run(f"{program[:-3]}-{mode}", command(program, mode, "80"))
    found = outcome.findings()
    assert (outcome.status, len(found)) == (23, 1), [
        finding["summary"] for finding in found
    ]
    assert_line(found[0], program, f"# kept: {mode}")
    pace = found[0]["growth"]["bytes_per_step"]
    assert per_step is None or abs(pace / per_step - 1) < 0.02, pace


def check_healthy(program: str, mode: str) -> None:
    run(f"{program[:-3]}-{mode}", command(program, mode, "80")).assert_clean()


def check_counted(name: str, program: str, env: Mapping[str, str]) -> None:
    outcome = run(name, command(program, "counted", "60"), env)
    points = sorted((RESULTS / f"points-{name}").glob("*.json"))
    assert len(points) == 3, points
    for point in points:
        copy = point.with_suffix(".copy")
        report = json.loads(
            subprocess.check_output(["./hipleak", "report", "--format", "json", copy])
        )
        copy.unlink()
        (process,) = report["processes"]
        (pool,) = (pool for pool in process["allocators"] if pool["device"] == 0)
        expected = json.loads(point.read_text())
        assert expected.items() <= pool.items(), (point.stem, expected, pool)
    if program.startswith("torch"):
        assert outcome.figure("profiled") > 100 and outcome.figure("recorded") > 100
    outcome.assert_clean()


def check_out_of_memory(program: str, mode: str) -> None:
    (process,) = run(f"{program[:-3]}-{mode}", command(program, mode)).report[
        "processes"
    ]
    (failure,) = process["out_of_memory"]
    assert (failure["fatal"], failure["pool"]["fragmented"]) == (
        True,
        mode == "fragmented",
    ), failure["pool"]
    assert_line(failure["holders"][0], program, "# holds")


def check_suite(
    name: str, program: str, is_reversed: bool, env: Mapping[str, str]
) -> None:
    tests = re.findall(
        r"^def (test_\w+)", (FRAMEWORKS / program).read_text(), re.MULTILINE
    )
    ids = [
        f"{FRAMEWORKS / program}::{test}"
        for test in (tests[::-1] if is_reversed else tests)
    ]
    pytest = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "hipleak.pytest_plugin",
        "-p",
        "no:cacheprovider",
        *ids,
    ]
    said = run(name, pytest, {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **env}).stdout
    failed = set(re.findall(r"^(?:FAILED|ERROR) \S+::(\w+)", said, re.MULTILINE))
    wrong = failed ^ {test for test in tests if test.startswith("test_leak")}
    assert not wrong and f"{len(tests)} checked, {len(failed)} leaked\n" in said, wrong


def checks() -> Iterator[Check]:
    for program in ["test_torch.py", "test_cupy.py", "test_jax.py"]:
        for is_reversed in [False, True]:
            name = program[:-3] + "-reversed" * is_reversed
            yield name, partial(check_suite, name, program, is_reversed, {})
    for name, env in WITHOUT_POOL.items():
        yield name, partial(check_suite, name, "test_torch.py", False, env)
    for mode in ["ok", "deep"]:
        yield (
            f"torch_generate.py {mode}",
            partial(check_healthy, "torch_generate.py", mode),
        )
    for program, mode, per_step in LEAKS:
        yield f"{program} {mode}", partial(check_leak, program, mode, per_step)
    for name in ["torch", "torch-expandable", "cupy", "jax"]:
        env = EXPANDABLE if "-" in name else {}
        yield (
            f"{name} counted",
            partial(check_counted, name, f"{name.split('-')[0]}_train.py", env),
        )
    for mode in ["full", "fragmented"]:
        yield (
            f"torch {mode}",
            partial(check_out_of_memory, "torch_out_of_memory.py", mode),
        )
    yield (
        "cupy fragmented",
        partial(check_out_of_memory, "cupy_fragments.py", "fragmented"),
    )
