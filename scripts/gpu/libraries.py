"""NVIDIA's libraries: what they keep for themselves is no finding, and a forgotten destroy is one."""

import sys
from collections.abc import Iterator
from functools import partial

from .rig import Check, watched

#: The call that each leaky form forgets. None where the object holds nothing of the driver's.
DESTROYS = {
    "cublas": "cublasDestroy",
    "cublasLt": None,
    "cudnn": "cudnnDestroy",
    "cufft": "cufftDestroy",
    "curand": "curandDestroyGenerator",
    "nccl": "ncclCommDestroy",
}
LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo"}


def check_fixed(library: str) -> None:
    watched(
        f"{library}-fixed",
        [sys.executable, "nvidia/libraries.py", library, "fixed"],
        LOOPBACK,
    ).assert_clean()


def check_leaky(library: str, destroy: str | None) -> None:
    found = watched(
        library, [sys.executable, "nvidia/libraries.py", library], LOOPBACK
    ).findings()
    said = [
        ((finding.get("object") or {}).get("destroy"), finding["count"])
        for finding in found
    ]
    assert said == ([(destroy, 3)] if destroy else []), [
        finding["summary"] for finding in found
    ]


def checks() -> Iterator[Check]:
    for library, destroy in DESTROYS.items():
        yield f"{library} fixed", partial(check_fixed, library)
        yield f"{library} leaky", partial(check_leaky, library, destroy)
