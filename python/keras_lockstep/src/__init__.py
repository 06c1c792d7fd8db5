"""What Keras copies into `keras.src.backend`."""

from keras.src.backend.common.masking import get_keras_mask, set_keras_mask

from keras_lockstep.src import distribution_lib, ops, random, rnn, tensor
from keras_lockstep.src.scopes import device_scope, name_scope
from keras_lockstep.src.shapes import compute_output_spec
from keras_lockstep.src.variable import Variable

IS_THREAD_SAFE = True
SUPPORTS_COMPLEX_DTYPES = False
SUPPORTS_GRADIENT = True
SUPPORTS_RAGGED_TENSORS = False
SUPPORTS_SPARSE_TENSORS = False

tensor.add_operators()

# KerasHub looks for the two mask functions here.
__all__ = [
    "IS_THREAD_SAFE",
    "SUPPORTS_COMPLEX_DTYPES",
    "SUPPORTS_GRADIENT",
    "SUPPORTS_RAGGED_TENSORS",
    "SUPPORTS_SPARSE_TENSORS",
    "Variable",
    "compute_output_spec",
    "device_scope",
    "distribution_lib",
    "get_keras_mask",
    "name_scope",
    "ops",
    "random",
    "rnn",
    "set_keras_mask",
]
