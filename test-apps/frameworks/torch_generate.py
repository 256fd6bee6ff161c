"""Serves requests from a small random language model.

Usage: torch_generate.py ok|cache|deep REQUESTS
"""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(
    vocab_size=1000,
    hidden_size=128,
    intermediate_size=256,
    num_hidden_layers=64 if sys.argv[1] == "deep" else 2,
    num_attention_heads=4,
)
model = LlamaForCausalLM(config).cuda().eval()
sessions = {}


def answer(request: int) -> list[int]:
    prompt = torch.randint(3, 1000, (1, 8 + request % 5), device="cuda")
    options = {"max_new_tokens": 6, "min_new_tokens": 6, "pad_token_id": 0}
    options["return_dict_in_generate"] = True
    result = model.generate(prompt, **options)  # kept: cache
    if sys.argv[1] == "cache":
        sessions[request] = result.past_key_values
    return list(result.sequences[0].tolist())


if sys.argv[1] == "deep":
    # One pass keeps tensors in layer after layer, and is no loop of the program's.
    tokens = torch.randint(3, 1000, (1, 8), device="cuda")
    model(tokens, labels=tokens).loss.backward()
    result = model(tokens)
else:
    for request in range(int(sys.argv[2])):
        answer(request)
