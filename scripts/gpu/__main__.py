"""The tests on a real NVIDIA GPU. See test-gpu.

A part is a function that yields checks, and a line below. Each folder of test-apps that has
Python programs or tables is beside it under its own name.
"""

import subprocess
import sys
from collections.abc import Callable, Iterable

from . import (
    cost,
    frameworks,
    growth,
    hip,
    holders,
    kernels,
    libraries,
    peers,
    pool_cost,
    pools,
    rules,
)
from .rig import Check, run_checks

AT_ONCE = 14
Part = Callable[[], Iterable[Check]]
#: Their checks run side by side, so the slowest come first.
SHARING: dict[str, Part] = {
    "peers": peers.checks,
    "pools": pools.checks,
    "holders": holders.checks,
    "frameworks": frameworks.checks,
    "growth": growth.checks,
    "kernels": kernels.checks,
    "libraries": libraries.checks,
    "rules": rules.checks,
    "hip": hip.checks,
    "sanitizer": rules.beside_sanitizer,
}
#: These need the GPU to themselves.
ALONE: dict[str, Part] = {
    "losses": rules.losses,
    "cost": cost.checks,
    "pool-cost": pool_cost.checks,
    "pause": holders.pause,
}

known = [*SHARING, *ALONE]
chosen = sys.argv[1:] or known
if unknown := set(chosen) - set(known):
    sys.exit(
        f"test-gpu: no part {', '.join(sorted(unknown))}; choose from {', '.join(known)}"
    )
subprocess.run(
    ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"],
    check=True,
)
passed = [
    run_checks(
        [check for name in parts if name in chosen for check in parts[name]()], at_once
    )
    for parts, at_once in [(SHARING, AT_ONCE), (ALONE, 1)]
]
sys.exit(0 if all(passed) else 1)
