import json
import re

import keras
import numpy as np
import pytest
from harness import (
    assert_close,
    assert_same_variables,
    integers,
    lockstep,
    normal,
    save_data,
    train,
)
from keras import layers as L

X, Y = normal(10, 4), integers(3, 10)


@pytest.fixture
def model(tmp_path):
    model = keras.Sequential([keras.Input((4,)), L.Dense(5, "tanh"), L.Dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.save(tmp_path / "model.keras")
    save_data(tmp_path / "data.npz", x=X, y=Y)
    return model


def test_explain_says_what_remat_saves(tmp_path):
    layers = [L.Dense(16, "tanh") for _ in range(36)]
    model = keras.Sequential([keras.Input((2048, 16)), *layers])
    model.compile("sgd", "mse")
    model.save(tmp_path / "deep.keras")
    command = ("explain", tmp_path / "deep.keras", "--batch-size", 2)
    assert "Remat" not in lockstep(*command).stdout
    assert "Remat: it saves" in lockstep(*command, "--remat").stdout


def test_keras_and_lockstep_take_turns(model, tmp_path):
    def one_epoch(keras_model):
        keras_model.fit(X, Y, batch_size=4, shuffle=False, verbose=0)

    one_epoch(model)
    model.save(tmp_path / "first.keras")
    _, second = train(tmp_path, tmp_path / "first.keras", tmp_path / "data.npz", "--batch-size", 4)
    relay = keras.saving.load_model(second)
    one_epoch(relay)
    one_epoch(model)
    one_epoch(model)
    assert_same_variables(relay, model)


def test_evaluate_predict_and_summary(model, tmp_path):
    files = ["model.keras", "--data", "data.npz", "--batch-size", 3]
    logs = json.loads(lockstep("evaluate", *files, "--json", cwd=tmp_path).stdout)
    assert logs == pytest.approx(model.evaluate(X, Y, verbose=0, return_dict=True), rel=1e-4)
    lockstep("predict", *files, "--output", "new/y.npy", cwd=tmp_path)
    assert_close(np.load(tmp_path / "new/y.npy"), model.predict(X, verbose=0))
    assert "Total params: 43" in lockstep("summary", tmp_path / "model.keras").stdout


@pytest.mark.parametrize("dtype", [">f8", "<f2", ">i2", "u1", "i8", "?"])
def test_any_numeric_array_is_read(model, tmp_path, dtype):
    x = np.asfortranarray(integers(3, 10, 4).astype(dtype))
    np.savez_compressed(tmp_path / "odd.npz", x=x)
    lockstep("predict", "model.keras", "--data", "odd.npz", "--output", "y.npy", cwd=tmp_path)
    assert_close(np.load(tmp_path / "y.npy"), model(x.astype("float32")))


def test_options_override_the_file_and_fill_the_history(model, tmp_path):
    options = "--epochs 4 --initial-epoch 1 --steps-per-epoch 5 --batch-size 4 --optimizer sgd"
    options += " --learning-rate 0.5 --metrics acc --validation-split 0.2 --validation-freq 2,3"
    result, trained = train(
        tmp_path, tmp_path / "model.keras", tmp_path / "data.npz", *options.split()
    )
    assert result["steps"] == 15
    assert len(result["epoch_seconds"]) == 3
    assert [value is None for value in result["history"]["val_acc"]] == [False, False, True]
    optimizer = keras.saving.load_model(trained).optimizer
    assert (type(optimizer).__name__, optimizer.learning_rate.numpy()) == ("SGD", 0.5)


def test_a_fixed_rate_replaces_a_schedule_and_keeps_the_state(model, tmp_path):
    schedule = keras.optimizers.schedules.ExponentialDecay(0.25, 1, 1.0)
    model.compile(keras.optimizers.Adam(schedule), "sparse_categorical_crossentropy")
    model.fit(X, Y, verbose=0)
    model.save(tmp_path / "scheduled.keras")
    files = tmp_path / "scheduled.keras", tmp_path / "data.npz"
    _, trained = train(tmp_path, *files, "--learning-rate", 0.25)
    model.fit(X, Y, verbose=0)
    for ours, theirs in zip(keras.saving.load_model(trained).weights, model.weights, strict=True):
        assert_close(ours.numpy(), theirs.numpy())


def test_the_seed_decides_the_run(model, tmp_path):
    def saved(folder, seed):
        options = ["--batch-size", 2, "--seed", seed, "--model-dir", folder]
        lockstep("train", "model.keras", "--data", "data.npz", *options, cwd=tmp_path)
        return (tmp_path / folder / "model.keras").read_bytes()

    assert saved("a", 1) == saved("b", 1) != saved("c", 2)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("cut.keras --data data.npz", 1, ["cut.keras", "cut short"]),
        ("data.npz --data data.npz", 1, ["data.npz", "not a Keras model"]),
        ("model.keras --data model.keras", 1, ["model.keras has no array named x"]),
        ("model.keras --data wide.npz", 1, ["wide.npz", "(None, 4)", "(10, 5)"]),
        ("model.keras --data short.npz", 1, ["short.npz", "x has 10 rows", "y has 9"]),
        ("model.keras --data labels.npz", 1, ["label 7", "0 to 2"]),
        ("model.keras --data text.npz", 1, ['array "y"', "real numbers"]),
        ("model.keras --data data.npz --output data.npz/m.keras", 1, ["cannot write data.npz/m"]),
        ("model.keras --data data.npz --history .", 1, ["it is a folder"]),
        ("model.keras", 2, ["--data"]),
        ("model.keras --data data.npz --batch-size 0", 2, ["--batch-size", "got 0"]),
        ("model.keras --data data.npz --validation-freq 1,x", 2, ["1,x"]),
        ("model.keras --data data.npz --optimizer adm", 2, ["adm", "Adam"]),
        ("model.keras --data data.npz --device abacus", 2, ["abacus"]),
    ],
)
def test_mistakes_are_reported_before_training(model, tmp_path, arguments, status, words):
    (tmp_path / "cut.keras").write_bytes((tmp_path / "model.keras").read_bytes()[:3000])
    save_data(tmp_path / "wide.npz", x=normal(10, 5), y=Y)
    save_data(tmp_path / "short.npz", x=X, y=Y[:9])
    save_data(tmp_path / "labels.npz", x=X, y=np.full(10, 7))
    save_data(tmp_path / "text.npz", x=X, y=Y.astype(str))
    done = lockstep("train", *arguments.split(), status=status, cwd=tmp_path)
    assert done.stdout == ""
    assert all(word in done.stderr for word in words), done.stderr


def test_an_unknown_command_is_named():
    assert 'no command "fit"; the commands are train, ' in lockstep("fit", status=2).stderr


def test_profile_prints_each_layer_and_writes_a_trace(tmp_path):
    layers = [keras.layers.Dense(64, name='odd "name"'), keras.layers.Dense(1, name="last")]
    model = keras.Sequential([keras.Input((32,)), *layers], name="net")
    model.compile("adam", "mse")
    model.save(tmp_path / "model.keras")
    data = save_data(tmp_path / "data.npz", x=normal(64, 32), y=normal(64))
    command = ["train", tmp_path / "model.keras", "--data", data, "--profile"]
    printed = lockstep(*command, cwd=tmp_path).stdout
    milliseconds, rate = re.search(r'net/odd "name": matmul +(\S+) +\S+% +(\S+)', printed).groups()
    # The layer's product and its kernel's gradient. Both figures are rounded.
    assert float(milliseconds) * float(rate) * 1e6 == pytest.approx(4 * 32 * 32 * 64, rel=0.2)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {'net/odd "name"', "net/last", "optimizer"} <= {e["args"]["layer"] for e in events}
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    refused = lockstep(*command, "--device", "reference", cwd=tmp_path, status=1)
    assert "only the device cpu can be profiled" in refused.stderr
