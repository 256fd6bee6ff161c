"""Leaks from two lines through AMD's Python bindings, and frees what a third allocates."""

from rocm.bindings import hip


def allocate(size: int) -> object:
    status, memory = hip.hipMalloc(size)
    assert int(status) == 0
    return memory


def load_model() -> None:
    allocate(1000)
    allocate(2000)
    hip.hipFree(allocate(3000))


load_model()
