"""Uses three objects of one of NVIDIA's libraries, on a real GPU. Usage: libraries.py LIBRARY [fixed]"""

import sys
from ctypes import CDLL, byref, c_float, c_int, c_size_t, c_void_p
from pathlib import Path


def load(name):
    """From NVIDIA's wheels, or else from the system."""
    found = [
        file
        for folder in sys.path
        for file in Path(folder).glob(f"nvidia/*/lib/lib{name}.so.*")
    ]
    library = CDLL(str(found[0]) if found else f"lib{name}.so")

    def call(function, *arguments):
        status = library[function](*arguments)
        assert status == 0, f"{function} gives {status}"

    return call


def cublas(call, handle):
    call("cublasCreate_v2", byref(handle))
    one = byref(c_float(1))
    call(
        "cublasSgemm_v2",
        handle,
        0,
        0,
        64,
        64,
        64,
        one,
        source,
        64,
        source,
        64,
        one,
        target,
        64,
    )
    return "cublasDestroy_v2"


def cublas_lt(call, handle):
    call("cublasLtCreate", byref(handle))
    return "cublasLtDestroy"


def cudnn(call, handle):
    call("cudnnCreate", byref(handle))
    return "cudnnDestroy"


def cufft(call, plan):
    call("cufftPlan1d", byref(plan), 10007, 0x29, 1)
    call("cufftExecC2C", plan, source, target, -1)
    return "cufftDestroy"


def curand(call, generator):
    call("curandCreateGenerator", byref(generator), 100)
    call("curandGenerateUniform", generator, target, c_size_t(1024))
    return "curandDestroyGenerator"


def nccl(call, communicator):
    call("ncclCommInitAll", byref(communicator), 1, byref(c_int(0)))
    call("ncclAllReduce", source, target, c_size_t(1024), 7, 0, communicator, None)
    return "ncclCommDestroy"


USES = {
    "cublas": cublas,
    "cublasLt": cublas_lt,
    "cudnn": cudnn,
    "cufft": cufft,
    "curand": curand,
    "nccl": nccl,
}
runtime, library = load("cudart"), load(sys.argv[1])
source, target = c_void_p(), c_void_p()
for block in (source, target):
    runtime("cudaMalloc", byref(block), c_size_t(1 << 20))
for _ in range(3):
    made = c_void_p()
    destroy = USES[sys.argv[1]](library, made)
    runtime("cudaDeviceSynchronize")
    if sys.argv[-1] == "fixed":
        library(destroy, made)
for block in (source, target):
    runtime("cudaFree", block)
