"""Runs on a build of a framework that hipleak does not know. Usage: unknown.py cupy|jax on|off"""

import os
import shutil
import struct
import sys
from importlib.machinery import ExtensionFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import hipleak

FRAMEWORK, IS_POOL_OFF = sys.argv[1], sys.argv[2] == "off"


class WithoutPooledMemory(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        if name == "PooledMemory":
            raise AttributeError(name)
        return super().__getattribute__(name)


def cupy_that_has_renamed_a_class() -> ModuleType:
    execute = ExtensionFileLoader.exec_module

    def execute_disguised(loader: ExtensionFileLoader, module: ModuleType) -> None:
        if module.__name__ == "cupy.cuda.memory":
            module.__class__ = WithoutPooledMemory
        execute(loader, module)
        module.__class__ = ModuleType

    ExtensionFileLoader.exec_module = execute_disguised
    import cupy

    if IS_POOL_OFF:
        cupy.cuda.set_allocator(None)
        cupy.cuda.set_pinned_memory_allocator(None)
    return cupy


def jax_with_a_stripped_plugin() -> ModuleType:
    (plugins,) = find_spec("jax_plugins").submodule_search_locations
    shutil.copytree(plugins, "site-packages/jax_plugins")
    (plugin,) = Path("site-packages/jax_plugins").glob("*/xla_*_plugin.so")
    with plugin.open("r+b") as file:
        # As `strip` would, but at once: the symbol table's section becomes an inactive one.
        start, count = struct.unpack("<40xQ12xH", file.read(62))
        for section in range(start, start + 64 * count, 64):
            if os.pread(file.fileno(), 4, section + 4) == struct.pack("<I", 2):
                os.pwrite(file.fileno(), bytes(64), section)
    sys.path.insert(0, os.path.abspath("site-packages"))
    if IS_POOL_OFF:
        os.environ["XLA_PYTHON_CLIENT_ALLOCATOR"] = "platform"
    import jax.numpy

    return jax.numpy


arrays = {"cupy": cupy_that_has_renamed_a_class, "jax": jax_with_a_stripped_plugin}[
    FRAMEWORK
]()
weights = arrays.ones((64, 64), "f")


def step() -> Any:
    return weights @ weights + 1


since = hipleak.mark()
for _ in range(60):
    step()
print("healthy", hipleak.check(since).status.name)
since = hipleak.mark()
kept = step()
result = hipleak.check(since)
print("leaky", result.status.name, result.report)
