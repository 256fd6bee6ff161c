"""usage: contexts.py [fixed], beside model.gguf. Serves six requests, and forgets every second context."""

import ctypes
import sys


class Parameters(ctypes.Structure):
    """Larger than either of llama.cpp's, which both travel in memory."""

    _fields_ = (("words", ctypes.c_uint64 * 48),)


llama = ctypes.CDLL("libllama.so.0", ctypes.RTLD_GLOBAL)
ctypes.CDLL("libggml.so.0").ggml_backend_load_all()
llama.llama_model_default_params.restype = (
    llama.llama_context_default_params.restype
) = Parameters
llama.llama_model_load_from_file.restype = llama.llama_init_from_model.restype = (
    ctypes.c_void_p
)


def serve(model: ctypes.c_void_p, forgets: bool) -> None:
    context = ctypes.c_void_p(
        llama.llama_init_from_model(model, llama.llama_context_default_params())
    )
    assert context
    if not forgets:
        llama.llama_free(context)


model = ctypes.c_void_p(
    llama.llama_model_load_from_file(b"model.gguf", llama.llama_model_default_params())
)
for request in range(6):
    serve(model, request % 2 == 1 and "fixed" not in sys.argv)
llama.llama_model_free(model)
