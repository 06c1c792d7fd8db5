"""python step_in_float64.py APPLICATION START DATA OUTPUT: saves the weights after one step.

A program of its own, since Keras keeps to float64 only on TensorFlow.
"""

import os
import sys

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ["CUDA_VISIBLE_DEVICES"] = ""

import keras
import numpy as np

name, start, data, output = sys.argv[1:]
given, arrays = keras.saving.load_model(start), np.load(data)
keras.config.set_floatx("float64")
keras.config.set_dtype_policy("float64")
model = getattr(keras.applications, name)(
    weights=None, input_shape=given.input_shape[1:], classes=given.output_shape[1]
)
model.set_weights(given.get_weights())
model.compile(keras.optimizers.SGD(float(given.optimizer.learning_rate)), given.loss)
model.train_on_batch(arrays["x"].astype("float64"), arrays["y"])
np.savez(output, *model.trainable_weights)
