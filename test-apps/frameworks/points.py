"""Keeps a copy of this process's recording beside what the framework itself counts at that point."""

import json
import os
import shutil
from pathlib import Path


def point(name: str, in_use_bytes: int, **figures: int) -> None:
    """The figures are named as in the report's `allocators`."""
    maps = Path("/proc/self/maps").read_text().splitlines()
    recording = next(line.split(None, 5)[5] for line in maps if line.endswith(".rec"))
    folder = Path(os.environ.get("POINTS", "points"))
    folder.mkdir(exist_ok=True)
    shutil.copy(recording, folder / f"{name}.copy")
    expected = {"in_use_bytes": in_use_bytes, **figures}
    (folder / f"{name}.json").write_text(json.dumps(expected))
