"""Times KerasHub's pretrained models on our back end, beside Transformers on PyTorch.

`./dev bench fine_tuning` runs it. Each side gets its best call of ROUNDS processes. Exits 1 below
the bar.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from runs import ROUNDS, peer_python, run, verdict

BAR, RATE, RANK = 1.45, 1e-5, 8
PROMPT_TOKENS, NEW_TOKENS = 16, 48
ENCODER, DECODER = "distilbert/distilbert-base-uncased", "distilbert/distilgpt2"

Call = Callable[[], object]


class Timing(NamedTuple):
    call_ms: float
    first_seconds: float
    peak_mib: float


def tokens(rows: int, length: int) -> np.ndarray:
    return np.random.default_rng(0).integers(1000, 20000, (rows, length))


def keras_hub_call(job: str) -> Call:
    sys.modules["tensorflow"] = None  # type: ignore[assignment]
    import keras
    from keras_hub.models import CausalLM, TextClassifier

    if job == "classify":
        model = TextClassifier.from_preset(f"hf://{ENCODER}", num_classes=2, preprocessor=None)
    else:
        model = CausalLM.from_preset(f"hf://{DECODER}", preprocessor=None)
    if job == "generate":
        ids = tokens(1, PROMPT_TOKENS + NEW_TOKENS)
        prompt = {"token_ids": ids, "padding_mask": np.arange(ids.size)[None] < PROMPT_TOKENS}
        model.compile(sampler="greedy")
        return lambda: model.generate(prompt, stop_token_ids=None)
    ids = tokens(8 if job == "classify" else 4, 128)
    labels = ids[:, 0] % 2 if job == "classify" else np.roll(ids, -1, 1)
    if job == "lora":
        model.backbone.enable_lora(RANK)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.AdamW(RATE), loss, metrics=None, weighted_metrics=None)
    return lambda: model.train_on_batch({"token_ids": ids, "padding_mask": ids > 0}, labels)


def transformers_call(job: str) -> Call:
    import peft
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

    if job == "classify":
        model = AutoModelForSequenceClassification.from_pretrained(ENCODER)
    else:
        model = AutoModelForCausalLM.from_pretrained(DECODER)
    if job == "generate":
        prompt = torch.tensor(tokens(1, PROMPT_TOKENS))
        lengths = dict.fromkeys(["min_new_tokens", "max_new_tokens"], NEW_TOKENS)
        return lambda: model.generate(prompt, do_sample=False, **lengths)
    ids = torch.tensor(tokens(8 if job == "classify" else 4, 128))
    labels = ids[:, 0] % 2 if job == "classify" else ids
    if job == "lora":
        model = peft.get_peft_model(model, peft.LoraConfig(r=RANK, fan_in_fan_out=True))
    trained = [weight for weight in model.train().parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, RATE, fused=True)

    def train_on_batch() -> None:
        model(ids, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return train_on_batch


def seconds_of(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def timing_of(side: str, job: str) -> Timing:
    finished = run(peer_python(side), __file__, side, job, backend="lockstep")
    first, *others = json.loads(finished.printed.splitlines()[-1])
    return Timing(1e3 * min(others), first, finished.peak_mib)


def main() -> int:
    met = []
    for job in ("classify", "lora", "generate"):
        rounds = [(timing_of("lockstep", job), timing_of("torch", job)) for _ in range(ROUNDS)]
        ours, theirs = (min(side) for side in zip(*rounds, strict=True))
        ratio = theirs.call_ms / ours.call_ms
        figures = (
            f"{ours.call_ms:.0f} ms, Transformers {theirs.call_ms:.0f} ms,"
            f" {ratio:.2f}x (bar {BAR}x); first call {ours.first_seconds:.1f} s;"
            f" {ours.peak_mib:.0f} MiB, Transformers {theirs.peak_mib:.0f}"
        )
        met.append(verdict(job, figures, ratio >= BAR and ours.peak_mib < theirs.peak_mib))
    return not all(met)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(main())
    call = (transformers_call if sys.argv[1] == "torch" else keras_hub_call)(sys.argv[2])
    print(json.dumps([seconds_of(call) for _ in range(4)]))
