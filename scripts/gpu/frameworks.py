"""Healthy jobs of PyTorch, CuPy and JAX give the same result as without hipleak, and pass."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from .rig import Check, bare, watched

TUNING = (
    "max_split_size_mb:32,garbage_collection_threshold:0.6,roundup_power2_divisions:4,"
    "pinned_use_cuda_host_register:True,pinned_num_register_threads:2"
)
#: A function of jobs.py, and its environment.
JOBS: dict[str, tuple[str, dict[str, str]]] = {
    "torch-compile-training": (
        "compiled_training",
        {"TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0"},
    ),
    "torch": ("train", {}),
    "torch-tuned": ("train", {"PYTORCH_CUDA_ALLOC_CONF": TUNING}),
    "torch-surrounded": ("surrounded", {}),
    "torch-expandable": (
        "train",
        {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    ),
    "torch-async": ("train", {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}),
    "torch-uncached": ("train", {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}),
    "torch-compile": ("compiled", {}),
    "torch-nccl": ("nccl", {"NCCL_SOCKET_IFNAME": "lo"}),
    "torch-libraries": ("libraries", {}),
    "cupy": ("cupy", {}),
    "jax": ("jax", {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.05"}),
}


def check_job(name: str, job: str, env: dict[str, str]) -> None:
    command = [sys.executable, "nvidia/jobs.py", job]
    with ThreadPoolExecutor(1) as pool:
        alone = pool.submit(bare, f"{name}-bare", command, env)
        outcome = watched(name, command, env)
    assert "result" in outcome.stdout and outcome.stdout == alone.result().stdout, (
        "the results differ"
    )
    outcome.assert_clean()


def checks() -> Iterator[Check]:
    for name, (job, env) in JOBS.items():
        yield name, partial(check_job, name, job, env)
