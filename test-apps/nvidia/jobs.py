"""Healthy jobs for a real GPU, each of which prints its result. Usage: jobs.py JOB"""

import os
import sys
import tempfile


def train(prepare=lambda model: model, steps=30):
    import torch
    from torch import nn

    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    layers = [
        nn.Conv2d(3, 8, 3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(8 * 14 * 14, 64),
        nn.GELU(),
        nn.Linear(64, 1),
    ]
    model = prepare(nn.Sequential(*layers).cuda())
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(steps):
        batch = torch.randn(32, 3, 16, 16).pin_memory().cuda(non_blocking=True)
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item()


def compiled():
    import torch

    return torch.compile(lambda x: (x.sin() * 2).sum())(
        torch.arange(1024.0, device="cuda")
    ).item()


def compiled_training():
    import torch

    return train(lambda model: torch.compile(model, mode="reduce-overhead"), steps=5)


def surrounded():
    """Under the profiler, with a loader's forked workers, and with streams and events of its own."""
    import torch

    total = torch.zeros(1, device="cuda")
    with torch.profiler.profile():
        for batch in torch.utils.data.DataLoader(
            range(64), batch_size=8, num_workers=2, pin_memory=True
        ):
            side = torch.cuda.Stream()
            with torch.cuda.stream(side):
                moved = batch.cuda(non_blocking=True)
            side.record_event().wait()
            moved.record_stream(torch.cuda.current_stream())
            total += moved.sum()
    return total.item()


def nccl():
    import torch
    import torch.distributed as dist

    with tempfile.TemporaryDirectory() as folder:
        dist.init_process_group(
            "nccl", init_method=f"file://{folder}/store", rank=0, world_size=1
        )
        loss = train(torch.nn.parallel.DistributedDataParallel)
        dist.barrier()
        dist.destroy_process_group()
    return loss


def libraries():
    """cuFFT, cuSOLVER, cuSPARSE, cuDNN's attention, the jiterator, and a captured graph."""
    import torch

    torch.manual_seed(0)
    x = torch.rand(64, 64, device="cuda")
    heads = x.half().reshape(1, 1, 64, 64)
    attended = torch.nn.functional.scaled_dot_product_attention(heads, heads, heads)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = x * 2
    graph.replay()
    parts = [
        torch.fft.fft(x).abs(),
        torch.linalg.inv(x),
        x.to_sparse_csr() @ x,
        torch.special.i1(x),
        attended,
        doubled,
    ]
    return [round(part.float().mean().item(), 3) for part in parts]


def cupy():
    import cupy as cp

    x = cp.random.RandomState(0).rand(256, 256, dtype=cp.float32)
    for _ in range(30):
        x = cp.tanh(x @ x.T / 256)
    return float(cp.abs(cp.fft.fft(x)).sum()), float(
        cp.linalg.inv(x + cp.eye(256)).sum()
    )


def jax():
    import jax
    import jax.numpy as jnp

    assert jax.default_backend() == "gpu"
    step = jax.jit(lambda w: w - 0.01 * jax.grad(lambda w: jnp.tanh(w @ w).sum())(w))
    weights = jnp.eye(256)
    for _ in range(30):
        weights = step(weights)
    return [
        round(float(part.mean()), 3)
        for part in (weights, jnp.linalg.inv(weights), abs(jnp.fft.fft(weights)))
    ]


print("result", globals()[sys.argv[1]]())
