"""The example's tokens are those of a GPT-2 in NumPy, given the adapters that it saved."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from harness import BIN, integers, normal, run
from safetensors.numpy import load_file, save_file

NEW_TOKENS = 6


def numpy_logits(config, weights, ids):
    def affine(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def normalized(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][ids] + weights["wpe.weight"][: len(ids)]
    for block in (f"h.{i}" for i in range(config["n_layer"])):
        qkv = affine(normalized(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        q, k, v = qkv.reshape(len(ids), 3, config["n_head"], -1).transpose(1, 2, 0, 3)
        scores = np.where(np.tri(len(ids)), q @ k.transpose(0, 2, 1) / q.shape[-1] ** 0.5, -np.inf)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = (shares / shares.sum(-1, keepdims=True)) @ v
        x = x + affine(mixed.transpose(1, 0, 2).reshape(x.shape), f"{block}.attn.c_proj")
        h = affine(normalized(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        h = h / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h**3)))
        x = x + affine(h, f"{block}.mlp.c_proj")
    return normalized(x, "ln_f") @ weights["wte.weight"].T


def numpy_tokens(folder, adapters, prompt):
    config = json.loads((folder / "config.json").read_text())
    stored = load_file(folder / "model.safetensors")
    weights = {name.removeprefix("transformer."): array for name, array in stored.items()}
    for i in range(config["n_layer"] if adapters else 0):
        a, b = (adapters[f"h.{i}/attn.c_attn/lora_kernel_{part}"] for part in "ab")
        weights[f"h.{i}.attn.c_attn.weight"] = weights[f"h.{i}.attn.c_attn.weight"] + 2 * a @ b
    ids = list(prompt)
    for _ in range(NEW_TOKENS):
        ids.append(numpy_logits(config, weights, ids)[-1].argmax())
    return ids


def assert_fine_tunes(folder, tokens, epochs, scratch):
    np.save(scratch / "tokens.npy", tokens)
    command = [BIN / "fine_tune_gpt2", folder, scratch / "tokens.npy", scratch / "a.safetensors"]
    printed = run(*command, epochs, NEW_TOKENS).stdout
    losses = [float(loss) for loss in re.findall(r"loss: (\S+)", printed)]
    assert losses[-1] < 0.9 * losses[0]

    adapters = load_file(scratch / "a.safetensors")
    assert all("/attn.c_attn/lora_kernel_" in name for name in adapters)
    expected = numpy_tokens(folder, adapters, tokens[0, :8])
    assert expected != numpy_tokens(folder, {}, tokens[0, :8])
    line = f"Generated: {' '.join(map(str, expected))}\n"
    assert printed.endswith(line)
    assert run(*command, 0, NEW_TOKENS).stdout == line


def test_a_tiny_gpt2(tmp_path):
    config = {"n_layer": 2, "n_head": 2, "n_embd": 16, "vocab_size": 30, "n_positions": 16}
    (tmp_path / "config.json").write_text(json.dumps(config | {"layer_norm_epsilon": 1e-5}))
    block = {"ln_1": (16,), "attn.c_attn": (16, 48), "attn.c_proj": (16, 16), "ln_2": (16,)}
    block |= {"mlp.c_fc": (16, 64), "mlp.c_proj": (64, 16)}
    layers = {f"h.{i}.{name}": shape for i in range(2) for name, shape in block.items()}
    weights = {"wte.weight": 0.5 * normal(30, 16), "wpe.weight": normal(16, 16, seed=1)}
    for seed, (name, shape) in enumerate((layers | {"ln_f": (16,)}).items(), 2):
        weights[f"{name}.weight"] = 0.2 * normal(*shape, seed=seed) + (len(shape) == 1)
        weights[f"{name}.bias"] = 0.1 * normal(shape[-1], seed=seed + 20)
    save_file(weights, tmp_path / "model.safetensors")
    assert_fine_tunes(tmp_path, integers(30, 4, 14), 60, tmp_path)


@pytest.mark.pretrained
def test_distilgpt2(tmp_path):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    *_, vocabulary = [
        hf_hub_download("distilbert/distilgpt2", name)
        for name in ["config.json", "model.safetensors", "tokenizer.json"]
    ]
    text = "The best way to train a model is to keep all of its replicas in lockstep, always."
    tokens = np.int32([Tokenizer.from_file(vocabulary).encode(text).ids])
    assert_fine_tunes(Path(vocabulary).parent, tokens, 15, tmp_path)
