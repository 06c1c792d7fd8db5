"""What can be shown of accelerators on a machine that has none."""

import os

import keras
import pytest
from harness import BIN, ROOT, lockstep, normal, run, save_data, train
from keras import layers as L

# libtpu must find no network to ask.
OFFLINE = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]


def save_model(folder, name):
    policy = "mixed_bfloat16" if name == "bfloat16" else "float32"
    if name == "template":
        layers = [keras.Input((5, 3)), L.LSTM(10), L.Dense(1, "sigmoid")]
    else:
        layers = [keras.Input((12, 12, 1)), L.Conv2D(8, 3, activation="relu", dtype=policy)]
        layers += [L.MaxPooling2D(dtype=policy), L.BatchNormalization(dtype=policy), L.Flatten()]
        layers += [L.Dropout(0.2, dtype=policy), L.Dense(1, "sigmoid", dtype=policy)]
    model = keras.Sequential(layers)
    model.compile("rmsprop", "binary_crossentropy")
    model.save(folder / "model.keras")
    return model


@pytest.mark.skipif(not (ROOT / "build/pjrt/libtpu").exists(), reason="libtpu is not installed")
@pytest.mark.parametrize("topology", ["v4:2x2x1", "v5e:2x2", "v6e:2x2"])
@pytest.mark.parametrize("name", ["template", "convnet", "bfloat16"])
def test_compiles_for_a_tpu(name, topology, tmp_path):
    save_model(tmp_path, name)
    command = [BIN / "lockstep", "explain", tmp_path / "model.keras", "--topology", topology]
    assert f"Device: tpu {topology}" in run(*OFFLINE, *command).stdout


def test_without_a_tpu_it_says_so(tmp_path):
    if "TPU on the PCI bus" not in lockstep("doctor", "--device", "reference").stdout:
        pytest.skip("this machine has a TPU")
    template = [*OFFLINE, BIN / "lstm_template", "--model-dir", tmp_path, "--use-tpu"]
    assert "no TPU was found" in run(*template, status=1).stderr
    assert "TPU VM itself" in run(*template, "--tpu", "grpc://tpu:8470", status=1).stderr


def test_doctor_passes_xla_cpu():
    printed = lockstep("doctor", "--device", "xla-cpu").stdout
    assert "All checks passed" in printed
    assert "sharded weights" in printed
    assert "bit-exact resume" in printed


def test_as_many_xla_replicas_as_cores_do_not_stall_on_large_layers(tmp_path):
    layers = [keras.Input((784,)), L.Dense(512, "relu"), L.Dense(256, "relu"), L.Dense(1)]
    model = keras.Sequential(layers)
    model.compile("adam", "mse")
    model.save(tmp_path / "model.keras")
    data = save_data(tmp_path / "data.npz", x=normal(2048, 784), y=normal(2048, 1))
    replicas = min(len(os.sched_getaffinity(0)), 8)
    options = ["--device", "xla-cpu", "--replicas", replicas, "--steps-per-execution", 1]
    options += ["--batch-size", 128, "--epochs", 20]
    history, _ = train(tmp_path, tmp_path / "model.keras", data, *options)
    assert history["steps"] == 320


def test_the_loop_and_its_all_reduce_are_one_program(tmp_path):
    save_model(tmp_path, "template")
    options = ["--replicas", 4, "--emit", "stablehlo"]
    code = lockstep("explain", tmp_path / "model.keras", *options).stdout
    assert code.index("tf.aliasing_output") < code.index("while") < code.index("all_reduce")
    assert "num_partitions = 4" in code
    assert code.index("sdy.manual_computation") < code.index("while")


def test_mixed_bfloat16_is_near_keras_and_keeps_float32_weights(tmp_path):
    model = save_model(tmp_path, "bfloat16")
    x, y = normal(16, 12, 12, 1), abs(normal(16, 1, seed=1)).clip(0, 1)
    files = [tmp_path / "model.keras", "--data", save_data(tmp_path / "data.npz", x=x, y=y)]
    assert "bf16" in lockstep("explain", files[0], "--emit", "stablehlo").stdout
    for device in ("cpu", "xla-cpu"):
        done = lockstep("evaluate", *files, "--device", device)
        # bfloat16 has 8 bits of precision.
        expected = pytest.approx(model.evaluate(x, y, verbose=0), rel=2**-6)
        assert float(done.stdout.split()[1]) == expected
    lockstep("train", *files, "--device", "xla-cpu", "--output", tmp_path / "trained.keras")
    trained = keras.saving.load_model(tmp_path / "trained.keras")
    assert trained.layers[0].dtype_policy.name == "mixed_bfloat16"
    assert (trained.get_weights()[0] != model.get_weights()[0]).any()
    assert trained.get_weights()[0].dtype == "float32"
