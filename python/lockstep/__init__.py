"""Trains Keras models in a C++ engine, on CPU cores, TPUs and GPUs."""

from lockstep import _native, callbacks, optimizers
from lockstep._backend import function, gradients, use_as_keras_backend
from lockstep._backend import print as print
from lockstep._devices import Device, Placement, list_devices
from lockstep._explain import explain
from lockstep._history import History
from lockstep._keras import fit, from_keras
from lockstep._layer import Layer
from lockstep._model import Model, load_model
from lockstep._seeds import set_random_seed
from lockstep._strategy import Profile, profile, set_strategy
from lockstep._tuning import Tuning, scale_learning_rate, tune
from lockstep.callbacks import Callback
from lockstep.errors import Error, LockstepWarning

# Without `print`, which a star import would put in the place of Python's.
__all__ = [
    "Callback",
    "Device",
    "Error",
    "History",
    "Layer",
    "LockstepWarning",
    "Model",
    "Placement",
    "Profile",
    "Tuning",
    "callbacks",
    "explain",
    "fit",
    "from_keras",
    "function",
    "gradients",
    "list_devices",
    "load_model",
    "optimizers",
    "profile",
    "scale_learning_rate",
    "set_random_seed",
    "set_strategy",
    "tune",
    "use_as_keras_backend",
]
__version__ = _native.version
