"""NumPy's functions in `keras.ops`. Keras composes those that are not here from these."""

from keras_lockstep.src.ops.numpy.arithmetic import *  # noqa: F403
from keras_lockstep.src.ops.numpy.bits import *  # noqa: F403
from keras_lockstep.src.ops.numpy.creation import *  # noqa: F403
from keras_lockstep.src.ops.numpy.joining import *  # noqa: F403
from keras_lockstep.src.ops.numpy.logic import *  # noqa: F403
from keras_lockstep.src.ops.numpy.lookups import *  # noqa: F403
from keras_lockstep.src.ops.numpy.products import *  # noqa: F403
from keras_lockstep.src.ops.numpy.reductions import *  # noqa: F403
from keras_lockstep.src.ops.numpy.shaping import *  # noqa: F403
from keras_lockstep.src.ops.numpy.sorting import *  # noqa: F403
from keras_lockstep.src.ops.special import i0 as i0
