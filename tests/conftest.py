import os

os.environ["KERAS_BACKEND"] = "jax"
# JAX would look for accelerators, and take longer to optimize a small model than to run it.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"

import keras
import pytest
from keras.src.utils import module_utils

# TensorFlow is installed for tf-keras alone. Keras would import it in every worker, which is slow.
module_utils.tensorflow._available = False


@pytest.fixture(autouse=True)
def fresh_keras():
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(0)
