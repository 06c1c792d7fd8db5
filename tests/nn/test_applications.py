"""Whole architectures match Keras. Run the slow ones with `pytest -m slow`."""

import keras
import numpy as np
import pytest
from harness import assert_close, integers, lockstep, normal, save_data, train


def distance(a, b):
    return np.sqrt(sum(np.square(u - v).sum() for u, v in zip(a, b, strict=True)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ResNet50", "MobileNetV2", "EfficientNetB0"])
def test_application(name, tmp_path):
    model = getattr(keras.applications, name)(weights=None, input_shape=(64, 64, 3), classes=10)
    for layer in model.layers:
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0  # Random draws differ from Keras's.
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            # Without a shift, many means are 0 and would compare only rounding errors.
            layer.beta.assign(0.3 * normal(*layer.beta.shape))
    model.compile(keras.optimizers.SGD(0.0), "sparse_categorical_crossentropy")
    x, y = integers(256, 8, 64, 64, 3).astype("float32"), integers(10, 8)
    data = save_data(tmp_path / "data.npz", x=x, y=y)
    # A step of size 0 takes the data's statistics. With the first ones, all rows get one score.
    model.train_on_batch(x, y)
    model.optimizer.learning_rate = 1e-3
    before, first_kernel = model.get_weights(), model.trainable_weights[0].numpy()
    start = tmp_path / "start.keras"
    model.save(start)

    lockstep("predict", start, "--data", data, "--output", tmp_path / "predictions.npy")
    expected = model.predict_on_batch(x)
    assert expected.std(0).max() > 1e-3
    assert_close(np.load(tmp_path / "predictions.npy"), expected)

    loss = model.fit(x, y, 8, shuffle=False, verbose=0).history["loss"]
    assert np.abs(model.trainable_weights[0].numpy() - first_kernel).max() > 1e-4
    result, trained = train(tmp_path, start, data, "--batch-size", 8)
    assert_close(result["history"]["loss"], loss)
    ours, theirs = keras.saving.load_model(trained).get_weights(), model.get_weights()
    if name != "ResNet50":
        for actual, expected, weight in zip(ours, theirs, model.weights, strict=True):
            assert_close(actual, expected, weight.path)
        return
    # Rounding flips some of its ReLUs, so Keras's own step changes when the rows are reversed.
    model.set_weights(before)
    model.train_on_batch(x[::-1].copy(), y[::-1].copy())
    rounding = distance(model.get_weights(), theirs)
    assert distance(ours, theirs) < 2 * rounding < 0.05 * distance(before, theirs)
