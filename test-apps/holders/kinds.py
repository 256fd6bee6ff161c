"""usage: kinds.py torch|cupy|jax|HIP_LIBRARY. Each step keeps a block in every way that Python has.

expected.tsv has what the report must say of each function.
"""

import collections
import functools
import gc
import sys
import threading
import time

from frameworks import NAME, allocate

STEPS = 20
touched = []


class Trainer:
    def __init__(self):
        self.history = []


class Watchful(type):
    def __getattribute__(cls, name):
        touched.append(name)
        return super().__getattribute__(name)

    def __eq__(cls, other):
        touched.append("==")

    def __hash__(cls):
        touched.append("hash")
        return 0


class Touchy(list, metaclass=Watchful):
    def touch(self, *_):
        touched.append("touch")
        raise SystemExit("the search ran the program's code")

    __getattribute__ = __repr__ = __len__ = __iter__ = __eq__ = __bool__ = touch
    __dict__ = __class__ = property(touch)


class Link:
    __slots__ = ("next", "value")


class Node:
    pass


trainer = Trainer()
log = {"scores": collections.deque(), "steps": STEPS}
answers, callbacks, errors, readers, firsts = {}, [], [], [], []
touchy = Touchy()
chain = None


def attribute(step):
    trainer.history.append(allocate())


def nested(step):
    log["scores"].append({"step": step, "loss": allocate()})


def private_keys(step):
    answers[f"{step} is what the patient asked about"] = allocate()


def closure(step):
    scores = allocate()
    callbacks.append(lambda: scores)


def fail():
    partial = allocate()
    raise ValueError(type(partial))


def traceback(step):
    try:
        fail()
    except ValueError as error:
        errors.append(error)


@functools.lru_cache(maxsize=None)
def unbounded(step):
    return allocate()


@functools.lru_cache(maxsize=1000)
def bounded(step):
    return allocate()


def read():
    batch = allocate()
    yield
    yield batch


def generator(step):
    readers.append(read())
    next(readers[-1])


def linked(step):
    global chain
    link = Link()
    link.next, link.value, chain = chain, allocate(), link


def overridden(step):
    list.append(touchy, allocate())


def cycle(step):
    node = Node()
    node.peers, node.state = [node], allocate()


def view(step):
    firsts.append(allocate()[:1])


WAYS = [attribute, nested, private_keys, closure, traceback, unbounded, bounded]
WAYS += [generator, linked, overridden, cycle]
WAYS += [view] if NAME in ("torch", "cupy") else []

if NAME == "torch":
    import torch

    weight, total = allocate().requires_grad_(), 0

    def graph(step):
        global total
        total = total + torch.dot(weight, allocate())

    class Spy(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *_, **__):
            touched.append("function")

    spies, packed = [], []

    def subclass(step):
        spies.append(allocate().as_subclass(Spy))

    def hooked(step):
        with torch.autograd.graph.saved_tensors_hooks(lambda t: [t], touched.append):
            packed.append(torch.dot(weight, allocate()))

    WAYS += [graph, subclass, hooked]


def local(kept):
    kept.append(allocate())


def serve():
    queue = []
    for _ in range(STEPS):
        on_a_worker(queue)
        time.sleep(0.05)


def on_a_worker(queue):
    queue.append(allocate())
    allocate()


def main():
    outputs = []
    for step in range(STEPS):
        for way in WAYS:
            way(step)
            allocate()
        local(outputs)
    # No copy of this frame's variables may hold the list.
    assert sys.getrefcount(outputs) <= 2
    # The stored errors lead to this frame, and would keep it to the end.
    outputs.clear()
    worker = threading.Thread(target=serve)
    worker.start()
    worker.join()


gc.disable()
interval = sys.getswitchinterval()
touched.clear()
main()
assert not touched and not gc.isenabled() and sys.getswitchinterval() == interval
