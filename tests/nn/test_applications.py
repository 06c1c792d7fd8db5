"""Whole architectures match Keras. Run them with `./dev test keras -m slow`."""

import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from harness import assert_close, integers, lockstep, normal, save_data, train

pytestmark = pytest.mark.slow


def distance(a, b):
    return np.sqrt(sum(np.square(u - v).sum() for u, v in zip(a, b, strict=True)))


def trainable(model):
    return [weight.numpy() for weight in model.trainable_weights]


def without_kink(layer):
    config = layer.get_config()
    if isinstance(layer, keras.layers.ReLU) or config.get("activation") == "relu":
        return keras.layers.Activation("silu", name=layer.name)
    return type(layer).from_config(config)


def application(name):
    return getattr(keras.applications, name)(weights=None, input_shape=(64, 64, 3), classes=10)


def step_on_both_sides(model, folder):
    """Compares a prediction and a loss. Returns the first weights, and the model we trained."""
    for layer in model.layers:
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0  # Random draws differ from Keras's.
        if isinstance(layer, keras.layers.Normalization):
            # Lockstep would adapt it, and Keras would not.
            layer.set_weights([np.full(3, 0.01), np.ones(3), np.array(0)])
            layer.finalize_state()
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            # Without a shift, many means are 0 and would compare only rounding errors.
            layer.beta.assign(0.3 * normal(*layer.beta.shape))
    model.compile(keras.optimizers.SGD(0.0), "sparse_categorical_crossentropy")
    x, y = integers(256, 8, 64, 64, 3).astype("float32"), integers(10, 8)
    data = save_data(folder / "data.npz", x=x, y=y)
    # A step of size 0 takes the data's statistics. With the first ones, all rows get one score.
    model.train_on_batch(x, y)
    model.optimizer.learning_rate = 1e-3
    before, start = trainable(model), folder / "start.keras"
    model.save(start)

    lockstep("predict", start, "--data", data, "--output", folder / "predictions.npy")
    expected = model.predict_on_batch(x)
    assert expected.std(0).max() > 1e-3
    assert_close(np.load(folder / "predictions.npy"), expected)

    loss = model.fit(x, y, 8, shuffle=False, verbose=0).history["loss"]
    assert np.abs(trainable(model)[0] - before[0]).max() > 1e-4
    result, trained = train(folder, start, data, "--batch-size", 8)
    assert_close(result["history"]["loss"], loss)
    return before, keras.saving.load_model(trained)


@pytest.mark.parametrize("name", ["ResNet50", "MobileNetV2", "EfficientNetB0"])
def test_step_without_relus_matches_in_every_weight(name, tmp_path):
    model = application(name)
    if name != "EfficientNetB0":  # It has none.
        model = keras.models.clone_model(model, clone_function=without_kink)
    before, ours = step_on_both_sides(model, tmp_path)
    print(
        "DIST",
        name,
        distance(trainable(ours), trainable(model)),
        distance(before, trainable(model)),
    )
    for actual, expected in zip(ours.get_weights(), model.weights, strict=True):
        assert_close(actual, expected.numpy(), expected.path)


@pytest.mark.parametrize("name", ["ResNet50", "MobileNetV2"])
def test_step_with_relus_is_as_exact_as_keras(name, tmp_path):
    """Rounding flips some ReLUs, in Keras too. So its step in float64 judges both sides."""
    model = application(name)
    before, ours = step_on_both_sides(model, tmp_path)
    start, data, output = (tmp_path / file for file in ("start.keras", "data.npz", "exact.npz"))
    program = Path(__file__).with_name("step_in_float64.py")
    subprocess.run([sys.executable, program, name, start, data, output], check=True)
    exact = list(np.load(output).values())
    assert exact[0].dtype == "float64"

    own_error, keras_error = (distance(trainable(side), exact) for side in (ours, model))
    assert own_error < 2 * keras_error
    assert own_error < 0.05 * distance(before, exact)
