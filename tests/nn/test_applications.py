"""Whole architectures match Keras. Run the slow ones with `pytest -m slow`."""

import keras
import numpy as np
import pytest
from harness import assert_close, integers, lockstep, save_data, train


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ResNet50", "MobileNetV2", "EfficientNetB0"])
def test_application(name, tmp_path):
    model = getattr(keras.applications, name)(weights=None, input_shape=(64, 64, 3), classes=10)
    for layer in model.layers:
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0  # Random draws differ from Keras's.
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model.compile(keras.optimizers.SGD(1e-3), "sparse_categorical_crossentropy")
    x, y = integers(256, 8, 64, 64, 3).astype("float32"), integers(10, 8)
    data = save_data(tmp_path / "data.npz", x=x, y=y)
    # With its first statistics, such a network gives every class one score whatever its weights.
    model.train_on_batch(x, y)
    start = tmp_path / "start.keras"
    model.save(start)

    lockstep("predict", start, "--data", data, "--output", tmp_path / "predictions.npy")
    expected = model.predict_on_batch(x)
    assert expected.std(0).max() > 1e-3
    assert_close(np.load(tmp_path / "predictions.npy"), expected)

    loss = model.fit(x, y, 8, shuffle=False, verbose=0).history["loss"]
    result, trained = train(tmp_path, start, data, "--batch-size", 8)
    assert_close(result["history"]["loss"], loss)
    for ours, theirs in zip(keras.saving.load_model(trained).weights, model.weights, strict=True):
        assert_close(ours.numpy(), theirs.numpy(), theirs.path)
