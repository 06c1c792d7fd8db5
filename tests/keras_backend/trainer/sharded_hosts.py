"""Keras's own optimizers and files under sharding. Run alone, it gives what to expect."""

import sys

import keras
import numpy as np

import lockstep

name, shard = sys.argv[1:]
lockstep.set_strategy(shard=shard)
keras.utils.set_random_seed(0)
layers = [
    keras.layers.Embedding(101, 97),
    keras.layers.MultiHeadAttention(2, 50),
    keras.layers.Dense(101, kernel_regularizer="l2"),
]
ids = keras.Input((5,), dtype="int32")
words = layers[0](ids)
model = keras.Model(ids, layers[2](words + layers[1](words, words)))
# Accumulation puts the whole update into a branch.
model.compile(
    keras.optimizers.AdamW(0.01, epsilon=0.01, global_clipnorm=1.0, gradient_accumulation_steps=2),
    keras.losses.SparseCategoricalCrossentropy(from_logits=True),
)
x = np.random.default_rng(0).integers(0, 101, (14, 5))
callbacks = [
    keras.callbacks.ModelCheckpoint(f"{name}.keras"),
    lockstep.callbacks.Resumable(f"{name}-run"),
]
model.fit(x, x[:, ::-1], 7, 2, shuffle=False, callbacks=callbacks, verbose=0)
