"""Every layer has Keras's shapes, and trains, saves and predicts as it does in Keras."""

import re

import keras
import numpy as np
import pytest
from harness import (
    PLACEMENTS,
    ROOT,
    assert_close,
    assert_trains_like_keras,
    lockstep,
    normal,
    save_data,
    train,
)
from keras import layers as L
from layer_rows import ROWS, make_model, token_ids, words


def classes_of(row):
    return set(row.split(":")[0].split())


def names_in_tables(pattern):
    """The names that start the entries of a table in the sources."""
    sources = "".join(file.read_text() for file in (ROOT / "src/nn/layers").glob(pattern))
    return set(re.findall(r'^ +\{+"([A-Z]\w+)"\}?,', sources, re.MULTILINE))


def test_every_layer_has_a_row():
    cases = (ROOT / "tests/preprocessing/check_layers.py").read_text()
    on_tensorflow = set(re.findall(r"partial\(L\.(\w+)", cases))
    assert names_in_tables("built_in.cpp") == on_tensorflow.union(*map(classes_of, ROWS))


def test_every_op_is_in_a_row():
    models = [make_model(name)[0] for name in ROWS if name.endswith(" ops")]
    used = {type(op).__name__ for m in models for op in m.operations if op not in m.layers}
    # Since 3.16, Keras writes these two as Max and Min.
    assert names_in_tables("operations_*.cpp") == used | {"Amax", "Amin"}


@pytest.mark.parametrize("name", ROWS, ids=str)
def test_layer(name, tmp_path):
    model, x = make_model(name)
    assert classes_of(name) <= {type(layer).__name__ for layer in model._flatten_layers()}
    model.compile(keras.optimizers.SGD(0.05), "mse")
    expected = model.predict(x, 4, verbose=0)
    assert_trains_like_keras(tmp_path, model, x, normal(*expected.shape, seed=1))

    start, predictions = tmp_path / "start.keras", tmp_path / "predictions.npy"
    data = ["--data", tmp_path / "data.npz", "--batch-size", 4]
    lockstep("predict", start, *data, "--output", predictions)
    assert_close(np.load(predictions), expected)
    summary = lockstep("summary", start).stdout
    for layer in model.layers:
        shape = keras.tree.flatten(layer.output)[0].shape
        line = rf"^{layer.name} \(\w+\) +{re.escape(str(shape))}"
        assert re.search(line, summary, re.MULTILINE), (layer.name, shape, summary)


def test_a_mask_reaches_the_loss(tmp_path):
    """Keras on JAX may drop it, so the expected loss comes from NumPy."""
    ids, x, y = keras.Input((5,), dtype="int32"), token_ids(), normal(7, 5, 2)
    model = keras.Model(ids, L.Dense(2)(L.LayerNormalization()(words(ids))))
    model.compile(keras.optimizers.SGD(0.05), "mse")
    model.save(tmp_path / "model.keras")
    errors = np.square(model.predict(x, verbose=0) - y).mean(-1)
    data = save_data(tmp_path / "data.npz", x=x, y=y)
    result, _ = train(tmp_path, tmp_path / "model.keras", data, "--batch-size", 7)
    assert_close(result["history"]["loss"], [errors[x != 0].mean()])


def test_a_stateful_layer_carries_its_states_between_batches(tmp_path):
    """Keras's fit on JAX forgets them, so a twin without state is handed them as inputs."""
    x, y = normal(12, 3, 2), normal(12, 3, seed=1)
    model = keras.Sequential([keras.Input((3, 2), batch_size=4), L.LSTM(3, stateful=True)])
    model.compile(keras.optimizers.SGD(0.05), "mse")
    model.save(tmp_path / "model.keras")
    data = save_data(tmp_path / "data.npz", x=x, y=y)

    inputs, lstm = (
        [keras.Input(shape) for shape in [(3, 2), (3,), (3,)]],
        L.LSTM(3, return_state=True),
    )
    output, *last_states = lstm(inputs[0], initial_state=inputs[1:])
    twin, carry = keras.Model(inputs, output), keras.Model(inputs, last_states)
    twin.set_weights(model.get_weights())
    twin.compile(keras.optimizers.SGD(0.05), "mse")
    states = [np.zeros((4, 3), "float32")] * 2
    for rows, targets in zip(np.split(x, 3), np.split(y, 3), strict=True):
        batch = [rows, *states]
        states = carry.predict_on_batch(batch)
        twin.train_on_batch(batch, targets)

    for placement in PLACEMENTS:
        _, trained = train(tmp_path, tmp_path / "model.keras", data, "--batch-size", 4, *placement)
        ours = keras.saving.load_model(trained).get_weights()
        for actual, expected in zip(ours, twin.get_weights(), strict=True):
            assert_close(actual, expected, placement)
