"""JAX frees an array only once the work that uses it has run, and on another thread."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator

_ALLOCATOR = "tsl::BFCAllocator::AllocateRaw"
_PAUSES = (0.0, 0.02, 0.2)


def waits(report: str) -> Iterator[None]:
    """Where the report has blocks of JAX's, yields whenever more of them may have gone."""
    jax = sys.modules.get("jax")
    if jax is None or _ALLOCATOR not in report:
        return
    for device in jax.local_devices():
        if (device.memory_stats() or {}).get("bytes_in_use"):
            # A device runs its computations in order.
            with jax.transfer_guard("allow"):
                jax.block_until_ready(-jax.device_put(0, device))
    for pause in _PAUSES:
        time.sleep(pause)
        yield
