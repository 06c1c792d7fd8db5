"""Keras finds the functions of `core` here too."""

from keras_lockstep.src.ops import core, image, linalg, math, nn, numpy  # noqa: F401
from keras_lockstep.src.ops.core import *  # noqa: F403
