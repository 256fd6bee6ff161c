"""The rule for growth, on ordinary programs. LIBRARIES and RUNS say on what, and how often."""

import csv
import os
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

from .rig import Check, watched

LIBRARIES = os.environ.get("LIBRARIES", "torch cupy jax").split()
RUNS = int(os.environ.get("RUNS", "1"))


def check(name: str, command: list[str], answer: str) -> None:
    outcome = watched(name, command, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"})
    said = [finding["summary"] for finding in outcome.findings()]
    if answer == "passes":
        assert outcome.status == 0, f"status {outcome.status}: {said}"
        return
    climbs = [finding for finding in outcome.findings() if finding["growth"]]
    frames = [climb["stack"][climb["culprit"]] for climb in climbs]
    lines = Path(command[1]).read_text().splitlines()
    assert any(lines[frame["line"] - 1].endswith("# grows") for frame in frames), said
    assert any(climb["fails"] for climb in climbs) == (answer == "sustained"), said


def checks() -> Iterator[Check]:
    with open("growth/expected.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    for run, library, row in product(range(RUNS), LIBRARIES, rows):
        is_general = row["file"] != "torch_programs.py"
        if is_general or library == "torch":
            name = f"growth-{library}-{row['program']}-{run}"
            words = [library, row["program"]] if is_general else [row["program"]]
            command = ["python3", f"growth/{row['file']}", *words]
            yield name, partial(check, name, command, row["answer"])
