import numpy as np

import lockstep

lockstep.use_as_keras_backend()
import keras

lockstep.set_strategy("cpu")  # the only line that knows about hardware
model = keras.Sequential([keras.layers.LSTM(10), keras.layers.Dense(1, "sigmoid")])
model.compile(keras.optimizers.RMSprop(0.05), "binary_crossentropy")

x, y = np.random.random((100, 5, 3)), np.random.random((100, 1))  # stand-ins for your data
model.fit(x, y, batch_size=16, epochs=3)
model.save("model.keras")
