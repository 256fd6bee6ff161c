"""Servers, agents, loaders and sweeps, on CuPy, JAX or PyTorch: services.py LIBRARY NAME.

As in programs.py, only those named `keeps_*` grow.
"""

import collections
import queue
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from programs import batch, download, evaluate, forward, load, train, xp

chance = random.Random(1)


def server_with_sessions():
    model, sessions = load(), {}
    for request in range(400):
        if chance.random() < 0.3 or not sessions:
            sessions[request] = []
        name = chance.choice(list(sessions))
        sessions[name].append(forward(model, batch(8)))
        if len(sessions[name]) > 3:
            download(sessions.pop(name)[-1])


def server_with_threads():
    model = load()
    with ThreadPoolExecutor(4) as workers:
        list(workers.map(lambda _: download(forward(model, batch())), range(200)))


def replay_buffer():
    policy, buffer = load(), collections.deque(maxlen=120)
    for step in range(200):
        state = batch(8)
        buffer.append((state, forward(policy, state)))
        if step > 30 and step % 4 == 0:
            policy[0] = policy[0] - forward(policy, chance.choice(buffer)[0])[0]


def episodes_that_get_longer():
    policy = load()
    for length in (5, 9, 7, 12, 300):
        rewards = [forward(policy, batch(8)) for _ in range(length)]
        policy[0] = policy[0] + rewards[-1][0]
        del rewards


def prefetching_loader():
    model, batches = load(), queue.Queue(16)
    threading.Thread(target=lambda: [batches.put(batch()) for _ in range(150)]).start()
    for _ in range(150):
        download(forward(model, batches.get()))


def paged_cache_of_tokens():
    model = load()
    for length in (40, 70, 25, 90):
        pages, x = [[] for _ in model[:4]], batch(8)
        for _ in range(length):
            for layer, weight in zip(pages, model):
                x = x * weight[0]
                layer.append(x + 1)
        download(x)


def sweep_of_settings():
    best = None
    for _ in range(24):
        model = load(4)
        train(model, 5)
        if best is None or chance.random() < 0.2:
            best = model


def results_summed():
    model, total = load(), batch()
    for output in [forward(model, batch()) for _ in range(100)]:
        total += output


def results_scored():
    model = load()
    outputs = [forward(model, batch()) for _ in range(100)]
    print(max(float(download((output * 2).sum(1))[0]) for output in outputs))


def results_joined_by_tens():
    model = load()
    outputs = [forward(model, batch()) for _ in range(100)]
    for start in range(0, 100, 10):
        download(xp.concatenate(outputs[start : start + 10]))


def deep_model_only_built():
    return [(batch(256) * 0.5 + 1, batch(8) * 0.5) for _ in range(100)]


def deep_model_run_once():
    x, saved = batch(), []
    for weight in load(100):
        x = (x * weight[0] + 1) * 2 + 1
        saved.append(x)


def keeps_answers_in_a_log():
    model, log = load(), []
    for _ in range(250):
        answer = forward(model, batch(chance.choice((8, 64)))) * 2  # grows
        download(answer)
        if chance.random() < 0.4:
            log.append(answer)


def keeps_answers_on_threads():
    model, log = load(), []

    def serve(_):
        log.append(forward(model, batch()) * 2)  # grows

    with ThreadPoolExecutor(4) as workers:
        list(workers.map(serve, range(200)))


def keeps_every_transition():
    policy, buffer = load(), []
    for _ in range(12):
        for _ in range(chance.randrange(8, 20)):
            buffer.append(forward(policy, batch(8)) * 2)  # grows
        train(policy, 4)


def keeps_pages_of_ended_requests():
    model, pages = load(), {}
    for request in range(60):
        x = batch(8)
        for token in range(chance.randrange(3, 9)):
            x = x * model[0][0]
            pages[request, token] = x + 1  # grows
        download(x)


def keeps_each_trial():
    trials = []
    for _ in range(60):
        model = load(4)
        train(model, 2)
        trials.append([weight * 1 for weight in model])  # grows


def keeps_prefetched_batches():
    model, batches, seen = load(), queue.Queue(4), []

    def produce():
        for _ in range(150):
            seen.append(batch() * 2)  # grows
            batches.put(seen[-1])

    threading.Thread(target=produce).start()
    for _ in range(150):
        download(forward(model, batches.get()))


def keeps_outputs_after_a_large_load():
    model, history = load(150), []
    for _ in range(100):
        train(model, 1)
        history.append(model[0] + 1)  # grows
    evaluate(model, 25)


def keeps_rows_before_an_evaluation():
    model, rows = load(), []
    for _ in range(200):
        rows.append(forward(model, batch())[0] * 2)  # grows
    evaluate(model, 3)


def keeps_answers_without_a_model():
    answers = []
    for _ in range(120):
        x = batch()
        answers.append(x * x)  # grows
        download(answers[-1])


if __name__ == "__main__":
    globals()[sys.argv[2]]()
