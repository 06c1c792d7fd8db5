"""`keras.ops.nn`."""

from keras_lockstep.src.ops.nn.activations import *  # noqa: F403
from keras_lockstep.src.ops.nn.attention import *  # noqa: F403
from keras_lockstep.src.ops.nn.convolution import *  # noqa: F403
from keras_lockstep.src.ops.nn.ctc import *  # noqa: F403
from keras_lockstep.src.ops.nn.losses import *  # noqa: F403
from keras_lockstep.src.ops.nn.normalization import *  # noqa: F403
from keras_lockstep.src.ops.nn.patches import *  # noqa: F403
from keras_lockstep.src.ops.nn.pooling import *  # noqa: F403
