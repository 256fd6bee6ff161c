"""The scenarios of expected.tsv, which the tests run on the mock driver, and compute-sanitizer's view of them."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from .rig import MIB, Check, bare, watched

#: The driver rounds, and takes a little for itself.
SLACK_MIB = 8
#: Each build, and the prefix that its calls have in place of a `*`.
APPS = {
    "driver": {"driver": "", "per_thread": ""},
    "runtime": {
        "cuda_shared": "cuda",
        "cuda_static": "cuda",
        "cuda11": "cuda",
        "cuda12": "cuda",
        "cuda12_static": "cuda",
        "hip": "hip",
    },
}
Rows = list[dict[str, str]]


def scenarios() -> Iterator[tuple[str, str, Rows]]:
    grouped: dict[tuple[str, str], Rows] = defaultdict(list)
    with open("nvidia/expected.tsv") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            grouped[row["api"], row["scenario"]].append(row)
    return ((api, scenario, rows) for (api, scenario), rows in grouped.items())


def check_findings(app: str, prefix: str, scenario: str, rows: Rows) -> None:
    watched(
        f"{app}-{scenario}-fixed", [f"apps/{app}", scenario, "fixed"]
    ).assert_clean()
    found = watched(f"{app}-{scenario}", [f"apps/{app}", scenario]).findings()
    # The real driver crashes on some misuses, with the program's stream still live.
    found = [finding for finding in found if finding["type"] != "held"]
    expected = [row for row in rows if row["type"] != "-"]
    for row in expected:
        assert any(
            all(
                str(finding[field]) == row[field]
                for field in ("type", "kind", "count", "bytes")
            )
            and row["call"].replace("*", prefix) in ("-", finding["call"])
            and row["advice"].replace("*", prefix) in finding["advice"]
            for finding in found
        ), f"no {row}"
    assert len(found) == len(expected), [finding["summary"] for finding in found]


def check_live() -> None:
    look = {"LOOK": "./hipleak watch $PPID --count 1"}
    outcome = watched("looked_at", ["apps/hip", "looked_at"], look)
    outcome.assert_clean()
    assert outcome.figure("check") == 1 and re.search(
        "64 MiB +1 live .* hipMalloc", outcome.stdout
    ), outcome.stdout


def check_out_of_memory() -> None:
    (process,) = watched("failure", ["apps/driver", "out_of_memory"]).report[
        "processes"
    ]
    (failure,) = process["out_of_memory"]
    assert (failure["requested_bytes"], failure["live_bytes"]) == (1 << 42, 64 * MIB), (
        failure
    )


def checks() -> Iterator[Check]:
    yield "the API and the live view", check_live
    yield "a failed allocation", check_out_of_memory
    for api, scenario, rows in scenarios():
        for app, prefix in APPS[api].items():
            yield (
                f"{app} {scenario}",
                partial(check_findings, app, prefix, scenario, rows),
            )


def check_loss(scenario: str, mib: int) -> None:
    lost = bare(f"lost-{scenario}", ["apps/driver", scenario]).figure("lost") / MIB
    assert abs(lost - mib) <= SLACK_MIB, f"cuMemGetInfo lost {lost} MiB, not {mib}"


def losses() -> Iterator[Check]:
    for _, scenario, rows in scenarios():
        if rows[0]["lost_mib"] != "-":
            yield (
                f"cuMemGetInfo {scenario}",
                partial(check_loss, scenario, int(rows[0]["lost_mib"])),
            )


def sanitizer_leaks(said: str) -> list[int]:
    """It repeats a block for each context, and gives each level of an array in texels, of 4 bytes here."""
    sizes = {
        place: int(size.replace(",", ""))
        for size, place in re.findall(r"Leaked ([\d,]+) bytes (.*)", said)
    }
    array = sum(4 * size for place, size in sizes.items() if "CUDA array" in place)
    return [size for place, size in sizes.items() if "CUDA array" not in place] + [
        array
    ] * (array > 0)


def check_sanitizer(app: str, scenario: str) -> None:
    command = [f"apps/{app}", scenario]
    said = bare(
        f"sanitizer-{app}-{scenario}",
        ["compute-sanitizer", "--leak-check", "full", *command],
    ).stdout
    assert "ERROR SUMMARY" in said, "compute-sanitizer did not finish"
    theirs = sanitizer_leaks(said)
    leaks = [
        found
        for found in watched(f"beside-{app}-{scenario}", command).findings()
        if found["type"] == "leak"
    ]
    ours = [
        leak["bytes"] // leak["count"] for leak in leaks for _ in range(leak["count"])
    ]
    print(
        f"       {app} {scenario}: compute-sanitizer has {len(theirs)} leaks, hipleak {len(ours)}"
    )
    assert all(theirs.count(size) <= ours.count(size) for size in theirs), (
        f"{theirs} against our {ours}"
    )


def beside_sanitizer() -> Iterator[Check]:
    for api, scenario, rows in scenarios():
        if all(row["type"] != "misuse" for row in rows):
            app = next(iter(APPS[api]))
            yield (
                f"compute-sanitizer {scenario}",
                partial(check_sanitizer, app, scenario),
            )
