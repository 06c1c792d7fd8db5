"""`keras.ops.image`."""

from keras_lockstep.src.ops.image.colors import *  # noqa: F403
from keras_lockstep.src.ops.image.filters import *  # noqa: F403
from keras_lockstep.src.ops.image.resizing import *  # noqa: F403
from keras_lockstep.src.ops.image.warping import *  # noqa: F403
