"""usage: cupy_pool.py pooled|direct

One line makes CuPy's pool grow, and another then leaks an array out of it.
"""

import ctypes
import os
import sys

# The wheel refers to functions of maths libraries that are not installed.
sys.setdlopenflags(os.RTLD_LAZY)

import cupy  # noqa: E402

if sys.argv[1] == "direct":
    cupy.cuda.set_allocator(None)


def warm_up() -> None:
    cupy.empty(8 << 20, "u1")


def lose_array() -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(cupy.empty(1 << 20, "u1")))


warm_up()
lose_array()
