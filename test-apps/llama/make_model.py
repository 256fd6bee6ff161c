"""usage: make_model.py FILE. Writes a small llama model with random weights and a vocabulary of bytes."""

import sys

import gguf
import numpy as np

WIDTH, LAYERS, HEADS, FEED_FORWARD = 256, 2, 4, 512
TOKENS = ["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)]
TOKEN_TYPES = (
    [gguf.TokenType.UNKNOWN]
    + [gguf.TokenType.CONTROL] * 2
    + [gguf.TokenType.BYTE] * 256
)

model = gguf.GGUFWriter(sys.argv[1], "llama")
model.add_context_length(2048)
model.add_embedding_length(WIDTH)
model.add_block_count(LAYERS)
model.add_feed_forward_length(FEED_FORWARD)
model.add_head_count(HEADS)
model.add_layer_norm_rms_eps(1e-5)
model.add_tokenizer_model("llama")
model.add_token_list(TOKENS)
model.add_token_types(TOKEN_TYPES)
model.add_token_scores([0.0] * len(TOKENS))

shapes = {"token_embd": (len(TOKENS), WIDTH), "output": (len(TOKENS), WIDTH)}
norms = ["output_norm"]
for layer in range(LAYERS):
    shapes |= {
        f"blk.{layer}.attn_{part}": (WIDTH, WIDTH) for part in ("q", "k", "v", "output")
    }
    shapes |= {
        f"blk.{layer}.ffn_{part}": (FEED_FORWARD, WIDTH) for part in ("gate", "up")
    }
    shapes[f"blk.{layer}.ffn_down"] = (WIDTH, FEED_FORWARD)
    norms += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
random = np.random.default_rng(0)
for name, shape in shapes.items():
    model.add_tensor(f"{name}.weight", random.normal(0, 0.02, shape).astype(np.float16))
for name in norms:
    model.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))

model.write_header_to_file()
model.write_kv_data_to_file()
model.write_tensors_to_file()
model.close()
