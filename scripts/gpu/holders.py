"""What keeps the blocks of PyTorch, CuPy and JAX alive."""

import csv
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .rig import Check, Outcome, watched

ENV = {"PYTHONPATH": "python", "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.02"}
TORCH_ONLY = ["graph", "subclass", "hooked"]
#: The kinds of holder that each framework does not have.
LACKS = {"torch": [], "cupy": TORCH_ONLY, "jax": [*TORCH_ONLY, "view"]}


def run(name: str, script: str, *arguments: str, searches: bool = True) -> Outcome:
    command = [sys.executable, script, *arguments]
    return watched(f"holders-{name}", command, ENV, ["--holders"] if searches else [])


def check_kinds(framework: str) -> None:
    outcome = run(framework, "holders/kinds.py", framework)
    assert outcome.report["processes"][0]["exit_code"] == 0, outcome.status
    found = {f["stack"][f["culprit"]]["function"]: f for f in outcome.findings()}
    lines = Path("holders/expected.tsv").read_text().splitlines()
    for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
        if row["function"] not in LACKS[framework]:
            finding = found[row["function"]]
            assert finding["held_by"][0] == row["held_by"], finding["keepers"]
            assert row["summary"] in finding["keepers"][0]["summary"], finding[
                "keepers"
            ]


def check_no_leaks(framework: str) -> None:
    said = run(f"{framework}-check", "holders/checked.py", framework, searches=False)
    assert "Held by: server.sessions[" in said.stdout, said.stdout


def check_training(mode: str, held_by: str, words: str) -> None:
    [finding] = run(mode, "frameworks/torch_train.py", mode, "80").findings()
    keeper = finding["keepers"][0]
    assert held_by in keeper["path"] and words in keeper["summary"], keeper


def check_out_of_memory() -> None:
    report = run("full", "holders/torch_full.py").report
    failure = report["processes"][0]["out_of_memory"][0]
    assert failure["holders"][0]["held_by"][0] == "outputs", failure["holders"][0]


def check_collector() -> None:
    outcome = run("cycles", "holders/collector.py", "torch", "peak", searches=False)
    assert (
        "freed 5 GiB" in outcome.report["processes"][0]["devices"][0]["collector_note"]
    )


def checks() -> Iterator[Check]:
    for framework in LACKS:
        yield f"holders of {framework}", partial(check_kinds, framework)
        yield f"holders in a check of {framework}", partial(check_no_leaks, framework)
    yield "holders of outputs", partial(check_training, "output", "log", "a list of")
    yield "holders of graphs", partial(check_training, "graph", "log", "autograd graph")
    yield "holders at a failure", check_out_of_memory
    yield "a peak of garbage", check_collector


def measure() -> None:
    outcome = run("pause", "holders/crowded.py", "torch", searches=False)
    assert "Held by: nothing in Python" in outcome.stdout, outcome.stdout
    names = ["objects", "near_ms", "whole_ms", "none_ms"]
    print(", ".join(f"{name} {outcome.figure(name)}" for name in names))


def pause() -> Iterator[Check]:
    yield "the pause of a search", measure
