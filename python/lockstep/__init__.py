"""Trains Keras models in a C++ engine, on CPU cores, TPUs and GPUs."""

from lockstep import _native, callbacks, optimizers
from lockstep._devices import Device, Placement, list_devices
from lockstep._history import History
from lockstep._keras import fit, from_keras
from lockstep._model import Model, load_model
from lockstep._seeds import set_random_seed
from lockstep._tuning import Tuning, scale_learning_rate, tune
from lockstep.callbacks import Callback
from lockstep.errors import Error, LockstepWarning

__all__ = [
    "Callback",
    "Device",
    "Error",
    "History",
    "LockstepWarning",
    "Model",
    "Placement",
    "Tuning",
    "callbacks",
    "fit",
    "from_keras",
    "list_devices",
    "load_model",
    "optimizers",
    "scale_learning_rate",
    "set_random_seed",
    "tune",
]
__version__ = _native.version
