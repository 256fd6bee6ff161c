"""Programs with kernels, which need the machine's nvcc. The CUDA runtime's own modules are no finding."""

from collections.abc import Iterator
from functools import partial

from .rig import MIB, Check, bare, watched

BUILDS = {
    "static": [],
    "shared": [
        "-cudart",
        "shared",
        "--default-stream",
        "per-thread",
        "-Xlinker",
        "-rpath,$ORIGIN",
    ],
}


def nvcc(name: str, flags: list[str]) -> str:
    built = f"apps/kernels-{name}"
    command = ["nvcc", "-g", "-arch=native", *flags, "nvidia/kernels.cu", "-o", built]
    assert bare(f"nvcc-{name}", command).status == 0, "nvcc failed"
    return built


def check_build(name: str, flags: list[str]) -> None:
    program = nvcc(name, flags)
    watched(f"kernels-{name}-fixed", [program, "fixed"]).assert_clean()
    found = watched(f"kernels-{name}", [program]).findings()
    said = [
        (finding["call"], finding["bytes"], finding["stack"][0]["function"])
        for finding in found
    ]
    assert said == [("cudaMalloc", MIB, "main")], said


def check_older_runtimes() -> None:
    code = nvcc("fatbin", ["-fatbin"])
    for program in ("registered11", "registered12"):
        watched(program, [f"apps/{program}", code]).assert_clean()


def checks() -> Iterator[Check]:
    for name, flags in BUILDS.items():
        yield f"nvcc {name}", partial(check_build, name, flags)
    yield "kernels on CUDA 11 and 12", check_older_runtimes
