import os
import sys

os.environ["KERAS_BACKEND"] = "jax"
# JAX would look for accelerators, and take longer to optimize a small model than to run it.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"

# TensorFlow is installed for tf-keras alone, which runs in a process of its own. Keras would import
# it in every worker, which is slow.
sys.modules["tensorflow"] = None

import keras
import pytest


@pytest.fixture(autouse=True)
def fresh_keras():
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(0)
