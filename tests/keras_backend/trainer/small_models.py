"""What the checks in this folder share. They run on our back end, in a process of their own."""

import keras
import numpy as np
from keras import layers

_rng = np.random.default_rng(0)
X = _rng.normal(size=(22, 3)).astype("float32")
Y = _rng.normal(size=(22, 1)).astype("float32")
RATE = 0.1


def line(kind=keras.Sequential, **options):
    model = kind([keras.Input((3,)), layers.Dense(1, use_bias=False, kernel_initializer="ones")])
    model.compile(keras.optimizers.SGD(RATE), "mse", **options)
    return model


def batches(size=8):
    return [(X[start : start + size], Y[start : start + size]) for start in range(0, len(X), size)]


def by_hand(some):
    """The kernel of `line` after a step for each batch, and the mean loss over their rows."""
    kernel, squares = np.ones((3, 1)), []
    for x, y in some:
        error = x @ kernel - y
        squares += list(error.ravel() ** 2)
        kernel -= RATE * 2 * x.T @ error / len(x)
    return kernel, np.mean(squares)


def expect_trained_on(model, some):
    np.testing.assert_allclose(model.weights[0].numpy(), by_hand(some)[0], atol=1e-5)


def fit(model, *data, **options):
    if not data:
        data, options = (X, Y), {"batch_size": 8} | options
    return model.fit(*data, **{"shuffle": False, "verbose": 0} | options).history


class Rows(keras.utils.PyDataset):
    def __init__(self, **options):
        super().__init__(**options)
        self.events = []

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return batches()[index]

    def on_epoch_begin(self):
        self.events.append("begin")

    def on_epoch_end(self):
        self.events.append("end")
