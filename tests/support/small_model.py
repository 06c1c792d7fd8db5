"""A small classifier and its data, for tests that are about something else."""

import keras
from harness import integers, normal

X, Y = normal(22, 4), integers(3, 22)


def classifier(optimizer="adam"):
    layers = keras.layers
    model = keras.Sequential(
        [keras.Input((4,)), layers.Dense(8, "tanh"), layers.Dense(3, "softmax")]
    )
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def saved_classifier(folder):
    classifier().save(folder / "model.keras")
    return folder / "model.keras"
