"""usage: pairs.py [fixed]. Makes an object of each of four libraries, and forgets to destroy it."""

import ctypes
import sys

FFT_COMPLEX, RNG_XORWOW = 0x29, 401


def use(file, create, destroy, *arguments, first_use=None):
    library, made = ctypes.CDLL(file), ctypes.c_void_p()
    assert library[create](ctypes.byref(made), *arguments) == 0
    assert not first_use or library[first_use](made) == 0
    assert sys.argv[-1] != "fixed" or library[destroy](made) == 0


use("librocsparse.so.1", "rocsparse_create_handle", "rocsparse_destroy_handle")
use("libhipblas.so.3", "hipblasCreate", "hipblasDestroy")
use("libhipfft.so.0", "hipfftPlan1d", "hipfftDestroy", 256, FFT_COMPLEX, 1)
use(
    "librocrand.so.1",
    "rocrand_create_generator",
    "rocrand_destroy_generator",
    RNG_XORWOW,
    first_use="rocrand_initialize_generator",
)
