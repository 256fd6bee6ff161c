"""JAX frees an array only once the work that uses it has run, and on another thread."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

_ALLOCATOR = "tsl::BFCAllocator::AllocateRaw"
_SMALLEST_BYTES = 256
_PAUSES = (0.02, 0.2)
# In a forked child, JAX would wait for ever.
_PID = os.getpid()


def finish_work() -> None:
    """Waits for each device on which JAX has arrays. It never starts JAX."""
    jax, bridge = sys.modules.get("jax"), sys.modules.get("jax._src.xla_bridge")
    if jax is None or not getattr(bridge, "_backends", None) or os.getpid() != _PID:
        return
    for device in jax.local_devices():
        # It may be too full for one more computation.
        with suppress(RuntimeError, ValueError):
            if _in_use(device):
                _wait_for(device, jax)


def _wait_for(device: Any, jax: ModuleType) -> None:
    # A device runs its computations in order.
    with jax.transfer_guard("allow"), jax.ensure_compile_time_eval():
        zero = jax.device_put(0, device)
        ours = [zero, jax.block_until_ready(-zero)]
    expected = _in_use(device) - len(ours) * _SMALLEST_BYTES
    for array in ours:
        array.delete()
    for _ in range(200):
        if _in_use(device) <= expected:
            break
        time.sleep(0.001)


def _in_use(device: Any) -> int:
    return int((device.memory_stats() or {}).get("bytes_in_use", 0))


def pauses(report: str) -> Iterator[None]:
    """Where the report has blocks of JAX's, yields whenever more of them may have gone."""
    for pause in _PAUSES if _ALLOCATOR in report else ():
        time.sleep(pause)
        yield
