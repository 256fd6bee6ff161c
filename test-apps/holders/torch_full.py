"""Keeps each output, with its graph, until PyTorch's share of the device is full."""

import torch

torch.cuda.set_per_process_memory_fraction(0.02)
model = torch.nn.Sequential(torch.nn.Linear(1024, 4096), torch.nn.GELU()).cuda()


def evaluate():
    outputs = []
    while True:
        outputs.append(model(torch.ones(1024, 1024, device="cuda")))


evaluate()
