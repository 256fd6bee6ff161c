"""Trains on the stand-in for PyTorch. Usage: torch_stand_in.py FOLDER MODE STEPS"""

import ctypes
import os
import sys
from ctypes import byref, c_size_t, c_void_p

from points import point

import hipleak

MODE, STEPS, MIB = sys.argv[2], int(sys.argv[3]), 1 << 20
# First, since it may need a newer libstdc++ than the system's.
hip = ctypes.CDLL(os.environ["HIP_LIBRARY"])
torch = ctypes.CDLL(f"{sys.argv[1]}/libtorch_cpu.so")
torch.tensor_new.restype = torch.backward.restype = c_void_p
torch.tensor_delete.argtypes = [c_void_p, c_size_t]


class Tensor:
    def __init__(self, block: int | None) -> None:
        self.block = block
        if block is None:
            raise MemoryError

    def __del__(self) -> None:
        if self.block:
            torch.tensor_delete(self.block, MIB)


weights = [torch.tensor_new(4 * MIB) for _ in range(3)]
kept: list[Tensor] = []
state: list[Tensor] = []


def step() -> None:
    result, saved = c_void_p(), c_void_p()
    torch.on_the_cpu(MIB)
    torch.linear(MIB, byref(result), byref(saved))  # kept: graph
    graph = [Tensor(result.value), Tensor(saved.value)]
    gradient = Tensor(torch.backward(MIB))  # kept: gradient
    if MODE.startswith("replaced"):
        state[:] = graph
    kept.extend(
        {
            "graph": graph,
            "gradient": [gradient],
            "replaced-and-gradient": [gradient],
        }.get(MODE, [])
    )


for number in range(STEPS):
    step()
    if "PAUSE" in os.environ and number >= STEPS - 2:
        print("paused after", len(kept), flush=True)
        sys.stdin.readline()
since = hipleak.mark()
step()
if MODE == "event":
    c_void_p.in_dll(torch, "create_event").value = ctypes.cast(
        hip.hipEventCreate, c_void_p
    ).value
    Tensor(torch.backward(MIB))  # kept: event
result = hipleak.check(since)
print("check", result.status.name, result.count, result.report)
print("profiled", torch.profiled_bytes() - torch.memory_allocated())
point("end", torch.memory_allocated(), reserved_bytes=torch.memory_reserved())
