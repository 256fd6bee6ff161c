"""The HIP scenarios built for NVIDIA."""

from collections.abc import Iterator
from functools import partial

from .rig import MIB, Check, watched

#: Each command, and the kind and bytes of each leak in its leaky form.
HIP_SCENARIOS: dict[str, list[tuple[str, int]]] = {
    "mipmaps level0": [],
    "mipmaps all_levels": [],
    "mipmaps whole_array": [("mipmap", 349184)],
    "streams": [("stream", 0)],
    "pools never_freed new": [("device", 256 * MIB)],
    "pools never_freed default": [("device", 256 * MIB)],
    "pools never_freed current": [("device", 256 * MIB)],
    "pools free_after_destroy new": [],
    "pools reserve_kept default": [],
    "pools same_stream new": [("device", 8 * MIB)],
    "pools high_water_reset new": [("device", 8 * MIB)],
}


def check_hip(words: str, leaks: list[tuple[str, int]]) -> None:
    name, command = words.replace(" ", "-"), f"apps/{words}".split()
    watched(f"{name}-fixed", [*command, "fixed"]).assert_clean()
    outcome = watched(name, command)
    found = [
        (finding["type"], finding["kind"], finding["bytes"])
        for finding in outcome.findings()
    ]
    assert found == [("leak", *leak) for leak in leaks], found
    if words.startswith("pools"):
        (pool,) = outcome.report["processes"][0]["pools"]
        assert pool["high_water_bytes"] == outcome.figure("high_water"), pool


def checks() -> Iterator[Check]:
    for words, leaks in HIP_SCENARIOS.items():
        yield f"HIP {words}", partial(check_hip, words, leaks)
