"""`explain --topology`. The tests marked `cuda` give our programs to XLA's CUDA compiler."""

import json
import os
import re

import jax
import keras
import pytest
from harness import BIN, ROOT, normal, run
from harness import lockstep as program
from jax._src.cudnn import fused_attention_stablehlo as jax_cudnn
from keras import layers as L

import lockstep

CUDA = ROOT / "build" / "cuda"
DRIVER = CUDA / "driver" / "cuda-compat"


def save(layers, shape, dtype="float32"):
    x = inputs = keras.Input(shape, dtype=dtype)
    for layer in layers:
        x = layer(x)
    model = keras.Model(inputs, x)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.save("model.keras")
    return model


def save_decoder(length, is_padded):
    def attend(x):
        return L.MultiHeadAttention(8, 64)(x, x, use_causal_mask=True)

    save([L.Embedding(50, 256, mask_zero=is_padded), attend, L.Dense(50)], (length,), "int32")


def test_the_program_and_python_give_one_report():
    model = save([L.Dense(1024, "relu"), L.Dense(10)], (1024,))
    options = ["--topology", "v5e:2x2", "--shard", "optimizer", "--estimate"]
    report = program("explain", "model.keras", "--device", "tpu", *options).stdout
    assert "Sharding: optimizer" in report and "by Lockstep's own estimate" in report
    given = {"topology": "v5e:2x2", "shard": "optimizer", "estimate": True}
    for same in ("model.keras", model, lockstep.load_model("model.keras")):
        assert lockstep.explain(same, **given) == report
    rows = normal(1, 1024), normal(1).astype("int32")
    assert lockstep.explain(model, *rows, batch_size=32, **given) == report


def test_without_a_plugin_it_estimates_and_says_what_to_install():
    save([L.Dense(2)], (3,))
    report = program("explain", "model.keras", "--topology", "h100:8", env={}).stdout
    assert "an estimate, because" in report
    assert 'pip install "jax-cuda13-plugin[with-cuda]"' in report
    refused = program("explain", "model.keras", "--topology", "h100:2x4", status=2)
    assert "a form like h100:8" in refused.stderr


def without_defaults(config):
    """Protocol buffers give these to fields that are left out."""
    if not isinstance(config, dict):
        return config
    defaults = (0, "0", [], "PRIMITIVE_TYPE_INVALID")
    return {key: without_defaults(item) for key, item in config.items() if item not in defaults}


def custom_calls(code):
    pattern = r'custom_call @(\S+)\(.*backend_config = "(.*)", (operand_layouts.*)} : (.*) -> (.*)'
    return [
        [name, without_defaults(json.loads(config.replace("\\22", '"'))), *rest]
        # MLIR prints a list of one number without its brackets.
        for name, config, *rest in re.findall(pattern, code.replace("dense<[0]>", "dense<0>"))
    ]


@pytest.mark.parametrize("is_padded", [False, True])
def test_cudnn_is_called_as_jax_calls_it(is_padded, monkeypatch):
    monkeypatch.setattr(jax_cudnn, "check_cudnn_version", lambda: 91200)
    # JAX would also ask for the gradient of the mask's bias, which nothing reads.
    monkeypatch.setattr(jax_cudnn, "should_export_dbias", lambda *_: False)

    def total(query, key, value, mask):
        options = {"mask": mask if is_padded else None, "implementation": "cudnn"}
        return jax.nn.dot_product_attention(query, key, value, is_causal=True, **options).sum()

    heads = jax.ShapeDtypeStruct((2, 96, 8, 64), "bfloat16")
    mask = jax.ShapeDtypeStruct((2, 1, 96, 96), bool)
    traced = jax.jit(jax.grad(total, (0, 1, 2))).trace(heads, heads, heads, mask)
    expected = custom_calls(traced.lower(lowering_platforms=("cuda",)).as_text())
    save_decoder(96, is_padded)
    options = ["--topology", "h100:1", "--batch-size", 2, "--dtype-policy", "mixed_bfloat16"]
    code = program("explain", "model.keras", *options, "--emit", "stablehlo").stdout
    assert len(expected) == 2
    assert custom_calls(code) == expected


def compiled(*options, **environment):
    environment = os.environ | {"PYTHONPATH": str(CUDA)} | environment
    # With root's powers, the driver's library would make /dev/nvidiactl, the sign of a GPU.
    explain = ["unshare", "--map-root-user", BIN / "lockstep", "explain", "model.keras"]
    done = run(*explain, *options, env=environment)
    assert "from the CUDA compiler" in done.stdout
    assert "warning" not in done.stderr
    return done.stdout


def mib(report, part):
    amount, unit = re.search(rf"([\d.]+) ([MG])iB  {part}", report).groups()
    return float(amount) * (1024 if unit == "G" else 1)


@pytest.mark.cuda
@pytest.mark.parametrize("topology", ["a100:16", "l4:1", "h100:8", "b200:2"])
def test_a_convnet_with_an_lstm_compiles_for_a_gpu(topology):
    convnet = [L.Conv2D(8, 3), L.BatchNormalization(), L.MaxPooling2D(), L.Dropout(0.1)]
    save([*convnet, L.Reshape((7, -1)), L.LSTM(8), L.Dense(3)], (16, 16, 3))
    assert "it fits" in compiled("--topology", topology, "--matmul-precision", "high")


@pytest.mark.cuda
def test_sharded_weights_are_not_all_gathered_at_once():
    # XLA merges gathers of up to 128 MiB, so the model is many times that.
    save([L.Dense(4096, "relu") for _ in range(24)], (4096,))
    report = compiled("--topology", "h100:8", "--batch-size", 64, "--shard", "weights")
    assert mib(report, "activations") < 8 * mib(report, "weights")


@pytest.mark.cuda
@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("is_exact", [False, True])
def test_the_stand_in_takes_the_memory_of_cudnns_attention(is_exact, is_padded):
    if not DRIVER.exists():
        pytest.skip("cuDNN needs the driver's library, which ./dev fetches with micromamba")
    save_decoder(6144, is_padded)
    options = ["--topology", "h100:1", "--batch-size", 1, "--dtype-policy", "mixed_bfloat16"]
    flags = {} if is_exact else {"XLA_FLAGS": "--xla_gpu_exclude_nondeterministic_ops=false"}
    planning = {"LOCKSTEP_CUDNN_ATTENTION": "plan", "LD_LIBRARY_PATH": str(DRIVER)}
    planned = mib(compiled(*options, **flags, **planning), "activations")
    assert mib(compiled(*options, **flags), "activations") == pytest.approx(planned, rel=0.2)
    scores = 8 * 6144**2 * 2 / 2**20
    assert scores < planned < 1.5 * scores if is_exact else planned < scores / 2
