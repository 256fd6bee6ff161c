"""Which objects own GPU memory, and what they refer to unseen by Python's collector."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from peek import attribute_dict, bases, full_name, members, name_of, native

if TYPE_CHECKING:
    Reader = Callable[[Any, type], Iterator["Memory | Link"]]

GRAPH = "<graph>"


class Memory:
    """An address inside a block that the object keeps, and how many bytes it shows."""

    def __init__(self, address: int, shown: int = 0, is_exact: bool = False) -> None:
        self.address, self.shown, self.is_exact = address, shown, is_exact


class Link:
    """A reference from native code, by the name of an attribute, or `GRAPH`."""

    def __init__(self, name: str, target: object) -> None:
        self.name, self.target = name, target


def _torch() -> dict[str, Any]:
    return vars(sys.modules["torch._C"])


def _tensor(tensor: Any, cls: type) -> Iterator[Memory | Link]:
    # Asking any other tensor for its gradient gives a warning.
    if native(tensor, cls, "is_leaf") or native(tensor, cls, "retains_grad"):
        yield Link("grad", native(tensor, cls, "grad"))
    yield Link(GRAPH, native(tensor, cls, "grad_fn"))
    if native(tensor, cls, "is_sparse"):
        yield Link(GRAPH, native(tensor, cls, "_indices")())
        yield Link(GRAPH, native(tensor, cls, "_values")())
        return
    # Unlike data_ptr, it neither copies a lazy clone nor fails for an empty view.
    address = _torch().get("_data_address", members(cls)["data_ptr"])(tensor)
    yield Memory(address, native(tensor, cls, "nbytes"))


def _storage(storage: Any, cls: type) -> Iterator[Memory | Link]:
    yield Memory(native(storage, cls, "data_ptr")())


def _node(node: Any, cls: type) -> Iterator[Memory | Link]:
    for following, _ in native(node, cls, "next_functions"):
        yield Link(GRAPH, following)
    # `_saved_…` would unpack, which runs the program's hooks or a checkpoint's kernels.
    for name in [name for name in members(cls) if name.startswith("_raw_saved_")]:
        try:
            saved = native(node, cls, name)
            for one in saved if type(saved) is tuple else (saved,):
                yield Link(GRAPH, one.data)
        except (AttributeError, RuntimeError):
            continue


def _cupy_array(array: Any, cls: type) -> Iterator[Memory | Link]:
    pointer = native(array, cls, "data")
    for memory in read(pointer):
        if isinstance(memory, Memory):
            yield Memory(memory.address, native(array, cls, "nbytes"))


def _cupy_pointer(pointer: Any, cls: type) -> Iterator[Memory | Link]:
    yield Memory(native(pointer, cls, "ptr"))


def _jax_array(array: Any, cls: type) -> Iterator[Memory | Link]:
    pointer = members(cls)["unsafe_buffer_pointer"]
    try:
        yield Memory(pointer(array))
    except (RuntimeError, ValueError):
        for shard in native(array, cls, "_arrays") or ():
            yield Memory(pointer(shard))


def _numpy_array(array: Any, cls: type) -> Iterator[Memory | Link]:
    yield Link("base", native(array, cls, "base"))
    if native(array, cls, "dtype").kind == "O":
        yield Link("flat", list(native(array, cls, "flat")))


def _finalized(thing: Any, _: type) -> Iterator[Memory | Link]:
    """Any binding's wrapper: it has a `__del__`, and a handle in an attribute."""
    for value in gc.get_referents(thing, attribute_dict(thing)):
        if name_of(type(value)) == "c_void_p":
            value = native(value, bases(type(value))[1], "value")
        if type(value) is int:
            yield Memory(value, is_exact=True)


_READERS: dict[str, Reader] = {
    "torch._C.TensorBase": _tensor,
    "torch._C._TensorBase": _tensor,
    "torch._C.StorageBase": _storage,
    "torch._C._FunctionBase": _node,
    "cupy._core.core._ndarray_base": _cupy_array,
    "cupy.cuda.memory.MemoryPointer": _cupy_pointer,
    "cupy.cuda.pinned_memory.PinnedMemoryPointer": _cupy_pointer,
    "numpy.ndarray": _numpy_array,
}


def reader_of(cls: type) -> tuple[Reader, type] | None:
    """How to read the class's objects, and through which of its native bases."""
    for base in bases(cls):
        name, defined = full_name(base), members(base)
        if name == "cupy.cuda.memory.PooledMemory":
            return _cupy_pointer, bases(base)[1]
        if name in _READERS:
            return _READERS[name], base
        if name.startswith("jax") and name.endswith(".ArrayImpl"):
            return _jax_array, base
        if "next_functions" in defined and "_register_hook_dict" in defined:
            return _node, base
    has_finalizer = any("__del__" in members(base) for base in bases(cls))
    is_suspended = name_of(cls) in ("generator", "coroutine")
    return (_finalized, cls) if has_finalizer and not is_suspended else None


def read(
    thing: object, reader: tuple[Reader, type] | None = None
) -> list[Memory | Link]:
    """As much as can be read: a framework refuses what is deleted or has no storage."""
    found: list[Memory | Link] = []
    reader = reader or reader_of(type(thing))
    try:
        for fact in reader[0](thing, reader[1]) if reader else ():
            found.append(fact)  # noqa: PERF402
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        pass
    return found


def guards() -> list[Any]:
    """Context managers that keep a subclass of a tensor from hearing of the search."""
    names = ("DisableTorchFunction", "_DisableTorchDispatch")
    torch = _torch() if "torch._C" in sys.modules else {}
    return [torch[name]() for name in names if name in torch]
