"""usage: shutdown.py HIP_LIBRARY

Ends while daemon threads call HIP, and leaks from a finaliser that runs during the shutdown.
"""

import ctypes
import sys
import threading
import time

hip = ctypes.CDLL(sys.argv[1])
started = threading.Barrier(4)


def churn() -> None:
    event = ctypes.c_void_p()
    started.wait()
    while True:
        hip.hipEventCreate(ctypes.byref(event))
        hip.hipEventDestroy(event)


class Late:
    def __init__(self) -> None:
        self.allocate = hip.hipMalloc
        self.arguments = (ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(77))

    def __del__(self) -> None:
        self.allocate(*self.arguments)


sys.late = Late()
for _ in range(3):
    threading.Thread(target=churn, daemon=True).start()
started.wait()
time.sleep(0.01)
