"""Runs three programs of the tensor suite, which lie in the folder $TENSOR."""

import os
import subprocess


def run(program):
    subprocess.run([os.path.join(os.environ["TENSOR"], program)], check=True)


def test_keeps_dense():
    run("dense_reshape")


def test_reshapes_sparse():
    run("sparse_reshape")


def test_assembles():
    run("assemble_once")
