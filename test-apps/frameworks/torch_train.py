"""Trains a small transformer on a real GPU.

Usage: torch_train.py ok|output|graph|gradient|pinned|counted|recorded STEPS
"""

import sys

import torch
from points import point
from turns import steps

MODE, STEPS = sys.argv[1], int(sys.argv[2])
if MODE == "recorded":
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)
layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 6).cuda()
optimizer = torch.optim.AdamW(model.parameters())
PROBE = torch.ones(1, 64, 256, device="cuda")
log = []


def train_step() -> None:
    optimizer.zero_grad()
    output = model(torch.randn(16, 128, 256, device="cuda"))
    output.square().mean().backward()  # kept: gradient
    optimizer.step()
    if MODE == "output":
        log.append(output[0].detach().clone())  # kept: output
    if MODE == "graph":
        log.append(model.layers[1](PROBE).sum())  # kept: graph
    if MODE == "gradient":
        log.append(model.layers[0].linear1.weight.grad)
    if MODE == "pinned":
        log.append(torch.zeros(256).pin_memory())  # kept: pinned


def count(name: str) -> None:
    stats = torch.cuda.memory_stats()
    point(
        name,
        stats["allocated_bytes.all.current"],
        blocks=stats["allocation.all.current"],
        reserved_bytes=stats["reserved_bytes.all.current"],
        peak_in_use_bytes=stats["allocated_bytes.all.peak"],
    )


def count_beside_the_profilers() -> None:
    count("trained")
    torch.cuda.memory._record_memory_history()
    with torch.profiler.profile(profile_memory=True) as profile:
        train_step()
    events = [event for event in profile.events() if event.device_memory_usage]
    print("profiled", len(events))
    print("recorded", len(torch.cuda.memory._snapshot()["device_traces"][0]))
    count("profiled")
    optimizer.state.clear()
    torch.cuda.empty_cache()
    count("emptied")


for _ in steps(STEPS):
    train_step()
    torch.cuda.synchronize()
if MODE == "counted":
    count_beside_the_profilers()
