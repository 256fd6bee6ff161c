"""The exports of libhipleak.so, where it is preloaded. hipleak.h describes them."""

from __future__ import annotations

import ctypes
import sys
from ctypes import (
    POINTER,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)

_PROTOTYPES: dict[str, tuple[type | None, list[type]]] = {
    "hipleak_v1_mark": (c_uint64, [c_char_p]),
    "hipleak_v1_end_warmup": (c_uint64, []),
    "hipleak_v1_scope_begin": (c_uint32, [c_char_p]),
    "hipleak_v1_scope_end": (None, [c_uint32]),
    "hipleak_v1_ignore": (c_int, [c_void_p]),
    "hipleak_v1_check_but": (
        c_int64,
        [c_uint64, c_uint64, POINTER(c_uint64), c_size_t, POINTER(c_char_p)],
    ),
    "hipleak_v1_find_holders": (
        None,
        [c_uint64, c_uint64, POINTER(c_uint64), c_size_t],
    ),
    "free": (None, [c_void_p]),
}


def _find() -> ctypes.CDLL | None:
    process = ctypes.CDLL(None) if sys.platform == "linux" else None
    if process is None or not hasattr(process, "hipleak_v1_mark"):
        return None
    for name, (result, arguments) in _PROTOTYPES.items():
        function = getattr(process, name)
        function.restype, function.argtypes = result, arguments
    return process


library = _find()
