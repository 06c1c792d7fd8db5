"""Batches that come from Python, for `lockstep.fit` and `lockstep.Model`."""

from pathlib import Path

import keras
import numpy as np
import pytest
from harness import normal

import lockstep

X, Y = normal(20, 3), normal(20, 1, seed=1)
BATCHES = [(X[start : start + 8], Y[start : start + 8]) for start in (0, 8, 16)]


class Rows(keras.utils.PyDataset):
    def __len__(self):
        return len(BATCHES)

    def __getitem__(self, index):
        return BATCHES[index]


class DataLoader(list):
    """It is known by the name of its class, as PyTorch's is."""


def unbuilt():
    model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones")])
    model.compile("sgd", "mse")
    return model


@pytest.mark.parametrize(
    "source", [Rows, lambda: DataLoader(map(list, BATCHES)), lambda: iter(BATCHES * 2)]
)
def test_a_source_gives_what_its_arrays_give_in_keras(source):
    ours, theirs = unbuilt(), unbuilt()
    options = {"epochs": 2, "shuffle": False, "verbose": 0}
    wanted = theirs.fit(X, Y, 8, validation_data=(X, Y), **options).history
    steps = {"steps_per_epoch": 3, "validation_steps": 3}
    history = lockstep.fit(ours, source(), validation_data=source(), **steps, **options).history
    np.testing.assert_allclose(history["val_loss"], wanted["val_loss"], rtol=1e-5)
    model = lockstep.from_keras(ours)
    assert model.evaluate(source(), verbose=0) == pytest.approx(wanted["val_loss"][-1], 1e-5)
    np.testing.assert_allclose(model.predict(source(), steps=3, verbose=0), theirs(X), atol=1e-5)


def test_resumable_stands_for_a_model_dir():
    def train(folder, epochs):
        lockstep.set_random_seed(0)
        model, given = unbuilt(), [lockstep.callbacks.Resumable(folder)]
        history = lockstep.fit(model, Rows(), epochs=epochs, verbose=0, callbacks=given)
        return history.history, model.get_weights()[0].tobytes()

    train("broken", 1)
    assert any(Path("broken/checkpoints").glob("*.ckpt"))
    assert train("broken", 3) == train("whole", 3)
