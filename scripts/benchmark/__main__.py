"""usage: benchmark TARGET_FOLDER RUNTIME [MEASURE...]

Started by scripts/bench. Prints the results as Markdown.
"""

import os
import platform
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median, quantiles

from measures import MEASURES, Row, Shape
from rig import Rig


def spread(samples: Sequence[float], digits: str, unit: str = "") -> str:
    """The median, and the range of the middle half."""
    middle = f"{median(samples):{digits}}{unit}"
    if len(samples) == 1:
        return middle
    low, _, high = quantiles(samples, method="inclusive")
    return f"{middle} ({low:{digits}} to {high:{digits}})"


def print_table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print(f"\n| {' | '.join(heads)} |\n|---|{'--:|' * (len(heads) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |")


def row_cells(row: Row) -> list[str]:
    target = ""
    if row.at_most is not None:
        missed = ", missed" if median(row.samples) > row.at_most else ""
        target = f"{row.at_most:g}{row.unit}{missed}"
    return [row.measure, spread(row.samples, row.digits, row.unit), target]


def shape_cells(shape: Shape) -> list[str]:
    added = [spread(tool, ".0f", " ns") for tool in (shape.ours, shape.heaptrack)]
    return [shape.name, *added, spread(shape.ratios, ".2f")]


def machine(rig: Rig) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(line for line in lines if line.startswith("model name"))
    runtimes = {"hip5": "the distribution's HIP", "hip6": "HIP 6.3.3"}
    gpu = (
        f"{runtimes[rig.runtime]} over the null GPU"
        if rig.runtime in runtimes
        else "its own GPU"
    )
    return (
        f"{model.split(':')[1].strip()}, {os.cpu_count()} cores, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, "
        f"{rig.run(['heaptrack', '--version']).output.strip()}, {gpu}. "
        f"Load average at the start: {os.getloadavg()[0]:.1f}."
    )


def main(target: str, runtime: str, *wanted: str) -> None:
    by_name = {measure.__name__: measure for measure in MEASURES}
    for name in set(wanted) - set(by_name):
        sys.exit(f"bench: unknown measure {name!r}; choose from {', '.join(by_name)}")
    results: list[Row | Shape] = []
    with tempfile.TemporaryDirectory(prefix="bench-", dir=target) as scratch:
        rig = Rig(Path(target), runtime, Path(scratch))
        heading = machine(rig)
        for name in wanted or by_name:
            print(f"bench: {name}", file=sys.stderr)
            results.extend(by_name[name](rig))
    print(heading)
    print_table(
        ["Measure", "Result", "Target, at most"],
        [row_cells(row) for row in results if isinstance(row, Row)],
    )
    print_table(
        ["Shape", "hipleak adds", "heaptrack adds", "Ratio"],
        [shape_cells(shape) for shape in results if isinstance(shape, Shape)],
    )


main(*sys.argv[1:])
