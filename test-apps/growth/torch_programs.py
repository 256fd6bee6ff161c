"""Ordinary PyTorch programs: torch_programs.py NAME. As in programs.py, only `keeps_*` grow."""

import sys

import torch
from torch import nn


def network(layers=4):
    blocks = [nn.Sequential(nn.Linear(128, 128), nn.ReLU()) for _ in range(layers)]
    return nn.Sequential(*blocks)


def batch(rows=32):
    return torch.randn(rows, 128).cuda()


def step(model, optimizer, rows=32):
    optimizer.zero_grad()
    loss = model(batch(rows)).square().mean()
    loss.backward()
    optimizer.step()
    return loss


def trainer(layers=4):
    model = network(layers).cuda()
    return model, torch.optim.Adam(model.parameters(), foreach=False)


def epochs_with_validation():
    model, optimizer = trainer()
    for _ in range(4):
        losses = [step(model, optimizer).detach() for _ in range(60)]
        torch.stack(losses).mean().item()
        with torch.no_grad():
            torch.cat([model(batch()) for _ in range(60)]).mean().item()


def one_step_of_a_deep_model():
    step(*trainer(120))


def one_forward_pass():
    network(120).cuda()(batch()).sum().item()


def only_built_on_the_device():
    with torch.device("cuda"):
        network(120)


def only_loaded_and_converted():
    network(120).cuda().half()


def recurrent():
    cell = nn.LSTMCell(128, 128).cuda()
    state = None
    for _ in range(200):
        state = cell(batch(), state)
    state[0].sum().backward()


def timed_with_events():
    model, pairs = network().cuda(), []
    for _ in range(100):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        model(batch())
        end.record()
        pairs.append((start, end))
    torch.cuda.synchronize()
    print(sum(start.elapsed_time(end) for start, end in pairs))


def losses_averaged_at_the_end():
    model, optimizer = trainer()
    losses = [step(model, optimizer).detach() for _ in range(100)]
    print(torch.stack(losses).mean().item())


def longer_and_longer_batches():
    model, optimizer = trainer()
    for rows in range(1, 150):
        step(model, optimizer, 8 * rows)


def generation():
    import transformers

    sizes = {"n_layer": 4, "n_embd": 64, "n_head": 4, "vocab_size": 500}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)).cuda()
    prompt = torch.ones(1, 4, dtype=torch.long).cuda()
    model.eval().generate(prompt, min_new_tokens=100, max_new_tokens=100)


def keeps_graphs_in_a_sum():
    model, total = network().cuda(), 0
    for _ in range(100):
        total = total + model(batch()).square().mean()  # grows


def keeps_activations_by_a_hook():
    (model, optimizer), seen = trainer(), []
    model[1].register_forward_hook(lambda *call: seen.append(call[2] * 1))  # grows
    for _ in range(100):
        step(model, optimizer)


def keeps_weights_each_epoch():
    (model, optimizer), copies = trainer(), []
    for _ in range(6):
        for _ in range(20):
            step(model, optimizer)
        copies.append([weight.clone() for weight in model.parameters()])  # grows


def keeps_until_full():
    (model, optimizer), kept = trainer(), []
    torch.cuda.set_per_process_memory_fraction(0.01)
    while True:
        step(model, optimizer)
        kept.append(torch.empty(1 << 24, device="cuda"))  # grows


globals()[sys.argv[1]]()
