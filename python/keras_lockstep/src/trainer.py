"""Keras's `fit`, `evaluate` and `predict`."""

from keras.src.trainers import trainer


class Trainer(trainer.Trainer):  # type: ignore[misc]
    pass
