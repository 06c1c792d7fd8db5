"""A user's program: learns three gains with a layer of its own, and prints what it found."""

import json

import numpy as np

import lockstep

lockstep.use_as_keras_backend()
import keras  # noqa: E402


@keras.saving.register_keras_serializable()
class Gain(keras.layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape=shape[-1:], initializer="ones")

    def call(self, x):
        return keras.ops.tanh(x) * self.gain


x = np.random.default_rng(0).normal(size=(64, 3)).astype("float32")
model = keras.Sequential([keras.Input((3,)), Gain()])
model.compile(keras.optimizers.SGD(0.5), "mse")
model.fit(x, np.tanh(x) * [2, -1, 0.5], batch_size=16, epochs=30, verbose=0)
model.save("gain.keras")
(gains,) = keras.saving.load_model("gain.keras").get_weights()
print(json.dumps({"backend": keras.backend.backend(), "gains": gains.tolist()}))
