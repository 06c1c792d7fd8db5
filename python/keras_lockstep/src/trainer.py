"""Keras's `fit`, `evaluate` and `predict`."""

from keras.src.trainers import trainer


class Trainer(trainer.BaseTrainer):  # type: ignore[misc]
    pass
