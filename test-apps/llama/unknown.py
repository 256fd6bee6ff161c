"""Run it beside model.gguf. Decodes a token on a build of ggml that does not export its pool."""

import ctypes
import mmap
import shutil
import struct
from pathlib import Path

import hipleak


class Words(ctypes.Structure):
    """Larger than any of llama.cpp's parameters, which all travel in memory."""

    _fields_ = (("words", ctypes.c_uint64 * 48),)


def hide_pool(library: str) -> None:
    """The loader still binds a symbol without a type, but it is no function any more."""
    with open(library, "r+b") as file, mmap.mmap(file.fileno(), 0) as elf:
        start, count = struct.unpack_from("<40xQ12xH", elf)
        sections = [
            struct.unpack_from("<4xI16xQQI", elf, start + 64 * n) for n in range(count)
        ]
        _, symbols, size, link = next(
            section for section in sections if section[0] == 11
        )
        for symbol in range(symbols, symbols + size, 24):
            name = sections[link][1] + struct.unpack_from("<I", elf, symbol)[0]
            if elf[name : name + 19] == b"_ZN18ggml_cuda_pool":
                elf[symbol + 4] &= 0xF0


(installed,) = Path("/usr/lib").glob("*/ggml/*/libggml-hip.so")
hide_pool(shutil.copy(installed, "."))
llama = ctypes.CDLL("libllama.so.0", ctypes.RTLD_GLOBAL)
for backend in ("./libggml-hip.so", f"{installed.parent}/libggml-cpu-x64.so"):
    ctypes.CDLL("libggml.so.0").ggml_backend_load(backend.encode())
for name in ("model_default_params", "context_default_params", "batch_get_one"):
    getattr(llama, f"llama_{name}").restype = Words
for name in ("model_load_from_file", "init_from_model"):
    getattr(llama, f"llama_{name}").restype = ctypes.c_void_p

model = ctypes.c_void_p(
    llama.llama_model_load_from_file(b"model.gguf", llama.llama_model_default_params())
)
context = ctypes.c_void_p(
    llama.llama_init_from_model(model, llama.llama_context_default_params())
)
tokens = (ctypes.c_int32 * 16)(*range(1, 17))
# The first ones fill the context's caches.
for _ in range(8):
    since = hipleak.mark()
    assert llama.llama_decode(context, llama.llama_batch_get_one(tokens, 16)) == 0
    llama.llama_synchronize(context)
print("check", hipleak.check(since).status.name)
llama.llama_free(context)
llama.llama_model_free(model)
