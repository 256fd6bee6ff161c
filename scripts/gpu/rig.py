"""Runs a program bare or watched, and keeps what it leaves."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIB = 1 << 20
RESULTS = Path(os.environ.get("RESULTS", "results")).resolve()
TIME_OUT_SECONDS = int(os.environ.get("TIME_OUT", "240"))

#: Its name, and a function that raises if it fails.
Check = tuple[str, Callable[[], None]]


@dataclass
class Outcome:
    status: int
    stdout: str
    report: dict[str, Any]

    def figure(self, name: str) -> int:
        found = re.search(rf"^{name} (-?\d+)$", self.stdout, re.MULTILINE)
        assert found, f"no figure {name}"
        return int(found[1])

    def findings(self) -> list[dict[str, Any]]:
        return [
            finding for finding in self.report["findings"] if not finding["suppressed"]
        ]

    def assert_clean(self) -> None:
        said = [finding["summary"] for finding in self.findings()]
        assert (self.status, self.report["verdict"], said) == (0, "clean", []), (
            f"status {self.status}: {said}"
        )


def bare(
    name: str, command: list[str], env: Mapping[str, str] | None = None
) -> Outcome:
    RESULTS.mkdir(parents=True, exist_ok=True)
    with open(RESULTS / f"{name}.log", "w") as log:
        limited = ["timeout", "--kill-after=5", str(TIME_OUT_SECONDS), *command]
        done = subprocess.run(
            limited,
            env={**os.environ, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )
        print(done.stdout, file=log)
    return Outcome(done.returncode, done.stdout, {})


def watched(
    name: str,
    command: list[str],
    env: Mapping[str, str] | None = None,
    flags: Iterable[str] = (),
) -> Outcome:
    report = RESULTS / f"{name}.json"
    run = [
        "./hipleak",
        "run",
        "--report",
        str(report),
        "--output",
        str(RESULTS / name),
        *flags,
        "--",
    ]
    outcome = bare(name, run + command, env)
    outcome.report = json.loads(report.read_text())
    return outcome


def run_checks(checks: Iterable[Check], at_once: int) -> bool:
    """Prints a line for each, and returns whether all passed."""

    def passes(check: Check) -> bool:
        name, work = check
        try:
            work()
        except Exception as error:
            print(f"FAILED {name}: {error!r}", flush=True)
            return False
        print(f"ok     {name}", flush=True)
        return True

    with ThreadPoolExecutor(at_once) as pool:
        return all(list(pool.map(passes, checks)))
