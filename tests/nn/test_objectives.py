"""Every loss, metric and optimizer trains as it does in Keras."""

import keras
import numpy as np
import pytest
from harness import assert_trains_like_keras, integers, normal
from keras import layers as L
from keras import losses, metrics, optimizers

ROWS = 7
TARGETS = {
    "real": normal(ROWS, 3, seed=1),
    "soft": np.random.default_rng(1).random((ROWS, 3), "float32"),
    "one_hot": np.eye(3, dtype="float32")[integers(3, ROWS)],
    "label": integers(3, ROWS),
    "label_column": integers(3, ROWS, 1),
    "binary": integers(2, ROWS),
}

# Name: (the last activation, the targets, the loss, the metrics).
LOSSES = {
    "mse": (None, "real", "mse", ["mae", metrics.MeanSquaredError(), metrics.MeanAbsoluteError()]),
    "mse-sum": (None, "real", losses.MeanSquaredError(reduction="sum"), []),
    "mae": (None, "real", losses.MeanAbsoluteError(reduction="mean_with_sample_weight"), []),
    "binary": ("sigmoid", "binary", "binary_crossentropy", ["accuracy", metrics.Accuracy("same")]),
    "binary-soft": ("sigmoid", "soft", losses.BinaryCrossentropy(label_smoothing=0.2), []),
    "binary-logits": (
        None,
        "binary",
        losses.BinaryCrossentropy(from_logits=True),
        [metrics.BinaryAccuracy(threshold=0.2)],
    ),
    "categorical": ("softmax", "one_hot", losses.categorical_crossentropy, ["acc"]),
    "categorical-logits": (
        None,
        "one_hot",
        losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1),
        [metrics.CategoricalAccuracy()],
    ),
    "sparse": ("softmax", "label", "sparse_categorical_crossentropy", ["accuracy"]),
    "sparse-logits": (
        None,
        "label_column",
        losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=1),
        ["sparse_categorical_accuracy"],
    ),
}

OPTIMIZERS = {
    "SGD": lambda: optimizers.SGD(0.1),
    "SGD-momentum": lambda: optimizers.SGD(0.1, 0.9, weight_decay=0.1, clipvalue=0.05),
    "SGD-nesterov": lambda: optimizers.SGD(0.1, 0.9, nesterov=True, clipnorm=0.1),
    "SGD-ema": lambda: optimizers.SGD(0.1, use_ema=True, ema_momentum=0.5, global_clipnorm=0.2),
    "RMSprop": lambda: optimizers.RMSprop(0.01),
    "RMSprop-centered": lambda: optimizers.RMSprop(0.01, 0.8, 0.5, 1e-3, centered=True),
    "Adam": lambda: optimizers.Adam(0.01),
    "Adam-amsgrad": lambda: optimizers.Adam(0.01, 0.8, 0.5, 1e-3, amsgrad=True),
    "Adam-accumulation": lambda: optimizers.Adam(0.01, gradient_accumulation_steps=2),
}


def small_model(units, activation=None):
    return keras.Sequential([keras.Input((5,)), L.Dense(6, "tanh"), L.Dense(units, activation)])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", LOSSES)
def test_loss_and_metrics(name, weighted, tmp_path):
    activation, targets, loss, listed = LOSSES[name]
    model = small_model(1 if targets == "binary" else 3, activation)
    model.compile("sgd", loss, **{"weighted_metrics" if weighted else "metrics": listed})
    weights = np.abs(normal(ROWS, seed=2)) if weighted else None
    assert_trains_like_keras(tmp_path, model, normal(ROWS, 5), TARGETS[targets], weights)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer(name, tmp_path):
    model = small_model(3)
    model.compile(OPTIMIZERS[name](), "mse")
    assert_trains_like_keras(tmp_path, model, normal(ROWS, 5), TARGETS["real"], epochs=3)


def test_several_outputs(tmp_path):
    x = keras.Input((5,))
    hidden = L.Dense(4, "tanh")(x)
    model = keras.Model(x, {"a": L.Dense(3, name="a")(hidden), "b": L.Dense(3, name="b")(hidden)})
    model.compile(
        "sgd",
        {"a": "mse", "b": losses.SparseCategoricalCrossentropy(from_logits=True)},
        loss_weights={"a": 0.5, "b": 2.0},
        metrics={"a": ["mae"], "b": ["accuracy"]},
    )
    y = {"a": TARGETS["real"], "b": TARGETS["label"]}
    assert_trains_like_keras(tmp_path, model, normal(ROWS, 5), y)
