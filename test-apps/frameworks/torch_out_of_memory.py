"""Runs out under a limit of 1 GiB. Usage: torch_out_of_memory.py full|fragmented"""

import sys

import torch

MIB = 1 << 20
total = torch.cuda.get_device_properties(0).total_memory
torch.cuda.set_per_process_memory_fraction(1024 * MIB / total)


def features(mebibytes: int) -> torch.Tensor:
    return torch.ones(mebibytes * MIB // 4, device="cuda")  # holds


if sys.argv[1] == "full":
    kept = []
    while True:
        kept.append((features(8), features(16).sum().item()))
features(1000)
pieces = [features(20) for _ in range(50)]
del pieces[::2]
features(100)
