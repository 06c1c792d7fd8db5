"""The Python code of docs/guide.md. Usage: guide.py DEVICE MODEL_DIR"""

import sys

import numpy as np

import lockstep

device, model_dir = sys.argv[1:]

lockstep.use_as_keras_backend()  # before anything imports keras
import keras
from keras import layers, ops

lockstep.set_strategy(device)  # "tpu", "cuda", "cpu", ...

keras.utils.set_random_seed(0)
x = np.random.random((640, 5, 3)).astype("float32")
y = x[:, -1, :1] > x[:, 0, :1]


class Classifier(keras.Model):
    def __init__(self):
        super().__init__()
        self.encode = layers.LSTM(16)
        self.drop = layers.Dropout(0.1)
        self.decide = layers.Dense(1, "sigmoid")

    def call(self, x, training=False):
        centred = x - ops.mean(x, axis=1, keepdims=True)
        return self.decide(self.drop(self.encode(centred), training=training))


model = Classifier()
model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy", metrics=["accuracy"])
resumable = lockstep.callbacks.Resumable(model_dir, checkpoint_every=500)
history = model.fit(x, y, batch_size=32, epochs=6, validation_split=0.2, callbacks=[resumable])
print("Accuracy:", history.history["val_accuracy"][-1])


class VAE(keras.Model):
    def __init__(self, encoder, decoder):
        super().__init__()
        self.encoder, self.decoder = encoder, decoder
        self.seeds = keras.random.SeedGenerator()
        self.mean_loss = keras.metrics.Mean(name="loss")

    def train_step(self, x):
        mean, log_var = ops.split(self.encoder(x, training=True), 2, axis=-1)
        noise = keras.random.normal(ops.shape(mean), seed=self.seeds)
        rebuilt = self.decoder(mean + ops.exp(log_var / 2) * noise, training=True)
        divergence = ops.sum(ops.square(mean) + ops.exp(log_var) - 1 - log_var, axis=-1) / 2
        loss = ops.mean(ops.sum(ops.square(rebuilt - x), axis=-1) + divergence)

        weights = self.trainable_weights
        self.optimizer.apply(lockstep.gradients(loss, weights), weights)
        self.mean_loss.update_state(loss)
        return {"loss": self.mean_loss.result()}


vae = VAE(layers.Dense(4), layers.Dense(15))
vae.compile(keras.optimizers.Adam(0.02))
losses = vae.fit(x.reshape(-1, 15), epochs=4, verbose=0).history["loss"]
print("VAE losses:", losses[0], losses[-1])

model, optimizer = Classifier(), keras.optimizers.Adam(0.02)
loss_fn = keras.losses.BinaryCrossentropy()
batches = list(zip(np.split(x, 20), np.split(y, 20), strict=True))


@lockstep.function  # was: @tf.function
def step(x, y):
    loss = loss_fn(y, model(x, training=True))  # was: inside `with tf.GradientTape() as tape:`
    gradients = lockstep.gradients(loss, model.trainable_weights)  # was: tape.gradient(...)
    optimizer.apply(gradients, model.trainable_weights)
    return loss


for epoch in range(5):
    losses = [step(inputs, labels) for inputs, labels in batches]  # was: strategy.run, then reduce
    print(f"Loop epoch {epoch + 1}: loss {np.mean(losses):.3f}")
