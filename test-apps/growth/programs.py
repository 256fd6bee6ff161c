"""Ordinary array programs, on CuPy, JAX or PyTorch: programs.py LIBRARY NAME.

Those named `keeps_*` grow at the line that says so. The others are healthy.
"""

import os
import random
import signal
import sys
import time

import numpy as np

LIBRARY, NAME = sys.argv[1:]
if LIBRARY == "cupy":
    import cupy as xp

    upload, download = xp.asarray, xp.asnumpy
elif LIBRARY == "jax":
    import jax.numpy as xp

    upload, download = xp.asarray, np.asarray
else:
    import torch as xp

    def upload(array):
        return xp.from_numpy(array).cuda()

    def download(tensor):
        return tensor.cpu()


def batch(rows=64):
    return upload(np.ones((rows, 256), np.float32))


def load(layers=8, pause=0.0):
    model = []
    for _ in range(layers):
        model.append(batch(256) * 0.5)
        time.sleep(pause)
    return model


def forward(model, x):
    for weight in model[:4]:
        x = x * weight[0] + 1
    return x


def train(model, steps):
    for _ in range(steps):
        model[0] = model[0] - forward(model, batch())[0]


def evaluate(model, steps):
    for _ in range(steps):
        download(forward(model, batch()))


def training():
    model = load()
    for _ in range(3):
        train(model, 40)
        evaluate(model, 10)


def slow_load():
    evaluate(load(120, 0.005), 5)


def second_model():
    models = []
    for step in range(100):
        if step in (0, 90):
            models.append(load(80))
        evaluate(models[-1], 1)


def bounded_cache():
    model, cache = load(), {}
    for step in range(200):
        cache[step] = forward(model, batch())
        cache.pop(step - 170, None)


def memoized_inputs():
    model, cache, keys = load(), {}, random.Random(1)
    for _ in range(300):
        key = keys.randrange(60)
        if key not in cache:
            cache[key] = batch()
        forward(model, cache[key])


def outputs_of_each_epoch():
    model = load()
    for _ in range(3):
        outputs = [forward(model, batch()) for _ in range(60)]
        del outputs


def joined_predictions():
    model = load()
    download(xp.concatenate([forward(model, batch()) for _ in range(100)]))


def predictions_read_at_the_end():
    model = load()
    for output in [forward(model, batch()) for _ in range(100)]:
        download(output)


def data_set_on_the_device():
    model, data = load(), [batch() for _ in range(100)]
    for x in data:
        forward(model, x)


def unrolled_sequence():
    model, states = load(), [batch()]
    for _ in range(100):
        states.append(forward(model, states[-1]))
    gradient = batch()
    while states:
        gradient = forward(model, gradient * states.pop())


def keeps_outputs():
    model, history = load(), []
    for _ in range(100):
        train(model, 1)
        history.append(model[0] + 1)  # grows
    evaluate(model, 20)


def keeps_losses():
    model, losses = load(), []
    for _ in range(3):
        for _ in range(40):
            losses.append(forward(model, batch()).sum(1))  # grows
        evaluate(model, 10)


def keeps_late():
    model, samples = load(), []
    for step in range(600):
        x = batch() + model[0][0]
        if step >= 540:
            samples.append(x * 2)  # grows


def keeps_until_stopped():
    model, sessions = load(), []
    for _ in range(4):
        for _ in range(25):
            sessions.append(forward(model, batch()) * 2)  # grows
        time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGTERM)


def keeps_each_epoch():
    model, best = load(), []
    for _ in range(5):
        train(model, 20)
        best.append(model[0] * 1)  # grows


if __name__ == "__main__":
    globals()[NAME]()
