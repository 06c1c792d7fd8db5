"""Keras's `fit`, `evaluate` and `predict`, on the engine's loop."""

from keras_lockstep.src.trainer.trainer import Trainer

__all__ = ["Trainer"]
