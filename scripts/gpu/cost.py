"""The time that hipleak and compute-sanitizer add. It needs the GPU to itself."""

from statistics import median

from .rig import Check, bare, watched

ROUNDS = 5
#: The most that hipleak may add, as a share of what compute-sanitizer adds.
SHARES = {"stream_ordered_pair": 0.25, "event_pair": 1.0}
#: A launch may take this much longer, which is within the noise.
LAUNCH_RATIO = 1.05


def measure() -> None:
    sanitizer = ["compute-sanitizer", "--leak-check", "full", "apps/cost"]
    rounds = [
        (
            bare("cost-bare", ["apps/cost"]),
            watched("cost", ["apps/cost"]),
            bare("cost-sanitizer", sanitizer),
        )
        for _ in range(ROUNDS)
    ]
    missed = []
    for work in [*SHARES, "launch"]:
        times = [
            [outcome.figure(work) for outcome in outcomes]
            for outcomes in zip(*rounds, strict=True)
        ]
        cells = [f"{median(each)} ({min(each)} to {max(each)})" for each in times]
        print(
            f"       {work}, ns: bare {cells[0]}, hipleak {cells[1]}, compute-sanitizer {cells[2]}"
        )
        alone, ours, theirs = map(median, times)
        if ours > (
            alone + SHARES[work] * (theirs - alone)
            if work in SHARES
            else alone * LAUNCH_RATIO
        ):
            missed.append(work)
    assert not missed, f"over the target: {missed}"


def checks() -> list[Check]:
    return [("cost", measure)]
