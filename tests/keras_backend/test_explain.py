"""`lockstep.explain` for models that are Python code."""

import re
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers
from second_keras import runs_on_lockstep
from test_keras_hub import hub

import lockstep

ESTIMATE = {"topology": "v5e:2x2", "estimate": True}


def gib(report, part):
    amount, unit = re.search(rf"([\d.]+) (\w+)  {part}", report).groups()
    return float(amount) / {"GiB": 1, "MiB": 2**10, "KiB": 2**20, "bytes": 2**30}[unit]


def resident_gib(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


@runs_on_lockstep
def test_a_wide_llama_is_explained_without_its_weights():
    models = hub().models
    before = max(resident_gib("VmRSS"), resident_gib("VmHWM"))
    backbone = models.LlamaBackbone(32000, 2, 32, 4096, 11008, 32, dtype="mixed_bfloat16")
    model = models.LlamaCausalLM(backbone)
    report = lockstep.explain(model, batch_size=8, unknown_size=512, shard="weights", **ESTIMATE)
    whole = 4 * model.count_params() / 2**30
    assert gib(report, "weights") == pytest.approx(whole / 4, rel=0.01)
    assert gib(report, "optimizer") == pytest.approx(2 * whole / 4, rel=0.01)
    assert "all-gathers" in report and "reduce-scatters" in report
    assert "forward pass (the model has no loss)" in lockstep.explain(backbone, **ESTIMATE)
    # Less than its largest weight.
    assert resident_gib("VmHWM") - before < 0.4


class TwoHeads(keras.Model):
    def __init__(self):
        super().__init__()
        self.body, self.kind, self.size = layers.Dense(1024), layers.Dense(3), layers.Dense(1)

    def call(self, x):
        hidden = self.body(x["rows"])
        return {"kind": self.kind(hidden), "size": self.size(hidden)}


@runs_on_lockstep
def test_a_subclassed_model_takes_arrays_inputs_or_batches_and_then_trains():
    model = TwoHeads()
    model.compile("adam", {"size": "mse", "kind": keras.losses.SparseCategoricalCrossentropy(True)})
    with pytest.raises(ValueError, match="does not know its inputs; give x"):
        lockstep.explain(model, **ESTIMATE)
    x = {"rows": np.ones((8, 1024), "float32")}
    y = {"kind": np.zeros(8, "int32"), "size": np.zeros((8, 1), "float32")}
    report = lockstep.explain(model, {"rows": keras.Input((1024,))}, batch_size=8, **ESTIMATE)
    assert "4.0 MiB  weights" in report and "8.0 MiB  optimizer" in report
    assert lockstep.explain(model, x, y, **ESTIMATE) == report
    assert lockstep.explain(model, (pair for pair in [(x, y)] * 3), **ESTIMATE) == report
    assert lockstep.explain(model, x, y) == model.explain(x, y)
    assert int(model.optimizer.iterations) == 0
    first = model.train_on_batch(x, y)[0]
    assert model.test_on_batch(x, y)[0] != first
