"""killed_run.py FOLDER KILLS: trains in child processes, of which so many die without notice."""

import os
import signal
import sys

import numpy as np

import lockstep

sys.modules["tensorflow"] = None
lockstep.use_as_keras_backend()

import keras  # noqa: E402


class Gate(keras.layers.Layer):
    def build(self, shape):
        self.gate = self.add_weight(shape[1:], "random_normal")
        self.seeds = keras.random.SeedGenerator()

    def call(self, x):
        return x * keras.ops.sigmoid(self.gate + keras.random.normal(x.shape, seed=self.seeds))


def train(folder, steps_to_live):
    def die_in_time(batch, logs):
        if next(steps) == steps_to_live:
            os.kill(os.getpid(), signal.SIGKILL)

    keras.utils.set_random_seed(0)
    x, steps = np.random.normal(size=(100, 4)), iter(range(1000))
    layers = [keras.layers.Dense(8), Gate(), keras.layers.Dropout(0.2), keras.layers.Dense(1)]
    model = keras.Sequential(layers)
    model.compile("adam", "mse")
    given = [
        lockstep.callbacks.Resumable(folder, checkpoint_every=3),
        keras.callbacks.LambdaCallback(on_train_batch_end=die_in_time),
    ]
    history = model.fit(x, x[:, :1], 16, 20, 0, given, validation_split=0.1).history
    weights = [variable.numpy().tobytes().hex() for variable in model.variables]
    print(next(steps), history, weights, flush=True)


# Forks, since importing Keras takes longer than all the training.
for life in [*range(7, 7 + int(sys.argv[2])), None]:
    if os.fork() == 0:
        train(sys.argv[1], life and 7 + life % 5)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == (-signal.SIGKILL if life else 0)
