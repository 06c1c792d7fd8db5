"""Writes models with real Keras 2 into a folder, each beside an npz of what Keras 2 computes."""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_keras import layers

FOLDER = Path(sys.argv[1])
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def write(name, model, x, formats=("h5", "keras"), **more):
    # Biases and statistics start out equal, which would hide a wrong order.
    model.set_weights(
        [weight + np.abs(normal(*weight.shape)) / 4 for weight in model.get_weights()]
    )
    for ending in formats:
        model.save(FOLDER / f"{name}.{ending}")
    np.savez(FOLDER / f"{name}.npz", x=x, expected=model(x, training=False), **more)


def images():
    block = keras.Sequential(
        [
            layers.BatchNormalization(input_shape=(8, 8, 4)),
            layers.DepthwiseConv2D(3, padding="same"),
            layers.BatchNormalization(trainable=False),
            layers.LeakyReLU(0.1),
            layers.SeparableConv2D(4, 3, padding="same", activation="hard_sigmoid"),
        ]
    )
    inner = keras.Input((8, 8, 4))
    hidden = layers.BatchNormalization()(layers.Conv2DTranspose(4, 1)(inner))
    frozen = keras.Model(inner, layers.Conv2D(4, 1)(hidden))
    frozen.trainable = False
    inputs = keras.Input((8, 8, 2))
    stem = layers.Conv2D(4, 3, padding="same", name="stem/conv")(inputs)
    hidden = layers.Add()([stem, frozen(frozen(block(block(stem))))])
    hidden = layers.GlobalAveragePooling2D()(layers.ThresholdedReLU(0.5)(hidden))
    write("images", keras.Model(inputs, layers.Dense(3)(hidden)), normal(5, 8, 8, 2))


def sequences():
    vectors = keras.initializers.Constant(normal(9, 3))
    inputs = keras.Input((6,), dtype="int32")
    words = layers.Embedding(9, 3, vectors, mask_zero=True, input_length=6)(inputs)
    both = layers.Bidirectional(layers.GRU(2, return_sequences=True))(words)
    _, *state = layers.LSTM(4, recurrent_activation="hard_sigmoid", return_state=True)(both)
    decoded = layers.LSTM(4, return_sequences=True)(words, initial_state=state)
    last = layers.SimpleRNN(3)(layers.TimeDistributed(layers.Dense(3))(decoded))
    x = RANDOM.integers(1, 9, (5, 6)).astype("int32")
    x[1, 3:] = 0
    write("sequences", keras.Model(inputs, last), x)


def videos():
    inputs = keras.Input((8, 9, 2))
    hidden = inputs
    for layer in [
        layers.Resizing(7, 8),
        layers.CenterCrop(6, 6),
        layers.RandomFlip(),
        layers.RandomRotation(0.1),
        layers.RandomZoom(0.1),
        layers.RandomTranslation(0.1, (0, 0.2)),
        layers.RandomContrast(0.25, name="contrast"),
        layers.RandomBrightness(0.1),
        layers.Reshape((3, 3, 4, 2)),
        layers.Conv3D(2, 2, padding="same"),
        layers.ConvLSTM2D(2, 2, return_sequences=True),
        layers.MaxPooling3D((1, 2, 1)),
        layers.Reshape((3, 6)),
        layers.RNN([layers.GRUCell(3), layers.LSTMCell(2)], return_sequences=True),
    ]:
        hidden = layer(hidden)
    attentions = [layers.Attention(use_scale=True), layers.AdditiveAttention()]
    hidden = layers.Concatenate()([hidden, *(layer([hidden, hidden]) for layer in attentions)])
    write("videos", keras.Model(inputs, hidden), normal(3, 8, 9, 2))


def attention():
    inputs = keras.Input((5, 4))
    value, key = (layers.Dense(6, layers.LeakyReLU(0.4))(inputs) for _ in range(2))
    attended = layers.MultiHeadAttention(2, 3)(inputs, value, key)
    hidden = layers.LayerNormalization()(inputs + tf.nn.softmax(attended) * 0.5)
    hidden = tf.concat([1 - hidden[:, 0], tf.reduce_mean(tf.square(hidden), axis=1) / 2], axis=-1)
    write(
        "attention",
        keras.Model(inputs, tf.clip_by_value(tf.cast(hidden[:, 1:], "float32"), -1, 2)),
        normal(3, 5, 4),
    )


def masks():
    """Each branch is one that Keras 3 would treat otherwise on padded rows."""
    ids = keras.Input((6,), dtype="int32")
    words = layers.Embedding(9, 4, mask_zero=True)(ids)
    others = layers.Embedding(9, 4, mask_zero=True)(layers.ReLU()(ids - 1))
    unmasked = layers.Embedding(9, 4)(ids)
    _, *state = layers.LSTM(3, return_state=True)(words)
    branches = [
        layers.LSTM(3)(words, initial_state=state),
        layers.Bidirectional(layers.GRU(3))(words, initial_state=state),
    ]
    hidden = layers.Add()([words, unmasked])
    for dropout in (0, 0.1):
        attended = layers.MultiHeadAttention(2, 3, dropout=dropout)(hidden, hidden)
        hidden = layers.LayerNormalization()(layers.Add()([hidden, attended]))
    branches.append(layers.Flatten()(hidden))
    merged = [
        merge(name=merge.__name__)([words, others])
        for merge in (layers.Multiply, layers.Maximum, layers.Concatenate)
    ]
    branches += [layers.GlobalAveragePooling1D()(sequence) for sequence in (hidden, *merged)]
    branches.append(layers.Flatten()(merged[0]))
    x = np.array([[2, 3, 4, 5, 6, 7], [8, 1, 2, 0, 0, 0], [0, 0, 3, 1, 0, 4]], "int32")
    write("masks", keras.Model(ids, layers.Concatenate(name="all")(branches)), x)


def tied():
    shared = layers.Dense(3, "tanh")
    first = keras.Sequential([keras.Input((3,)), shared, layers.Dense(3)])
    second = keras.Sequential([keras.Input((3,)), layers.Dense(3), shared])
    inputs = keras.Input((3,))
    model = keras.Model(inputs, second(first(inputs)))
    model.compile(keras.optimizers.Adam(0.1), "mse", run_eagerly=True)
    for ending in ("h5", "keras"):
        write_in_training(f"tied_{ending}", model, normal(8, 3), normal(8, 3), ending)


def bound_training():
    inputs = keras.Input((3,))
    outputs = layers.BatchNormalization()(inputs, training=True)
    write("bound_training", keras.Model(inputs, outputs), normal(6, 3))


def bound_inference():
    inputs = keras.Input((3,))
    base = keras.Sequential([layers.Dense(3), layers.BatchNormalization(), layers.Dropout(0.5)])
    model = keras.Model(inputs, layers.BatchNormalization()(base(inputs, training=False)))
    model.compile(keras.optimizers.SGD(0.1), "mse", run_eagerly=True)
    write_in_training("bound_inference", model, normal(8, 3), normal(8, 3), "h5")


def own_code():
    def recall(y_true, y_pred):
        return y_pred

    def mae(y_true, y_pred):
        return y_pred

    class SGD(keras.optimizers.SGD):
        pass

    kinds = "MeanSquaredError SparseCategoricalCrossentropy CosineSimilarity AUC Precision"
    metrics = [recall, mae, *(getattr(keras.metrics, kind)() for kind in kinds.split())]
    model = keras.Sequential([layers.Dense(1, "sigmoid", input_dim=3)])
    model.compile(keras.optimizers.SGD(), "mse", metrics, run_eagerly=True)
    model.save(FOLDER / "own_metrics.keras")
    model.test_on_batch(normal(2, 3), np.zeros((2, 1)))
    model.save(FOLDER / "own_metrics.h5")
    model.compile(SGD(), "mse")
    model.save(FOLDER / "own_optimizer.keras")


def gates():
    """The tests turn this one into a file of 2018."""
    old = {"recurrent_activation": "hard_sigmoid", "implementation": 1}
    model = keras.Sequential(
        [
            layers.GRU(3, reset_after=False, return_sequences=True, input_shape=(5, 2), **old),
            layers.LSTM(3, **old),
            layers.Dense(2),
        ]
    )
    model.compile(keras.optimizers.legacy.Adam(0.01), "mse", run_eagerly=True)
    write_in_training("gates", model, 3 * normal(8, 5, 2), normal(8, 2), "h5")


def cudnn():
    """These layers run only on a GPU, so Keras's own conversion gives the expected values."""
    v1 = keras.src.layers

    def stack(gru, lstm):
        return keras.Sequential([keras.Input((4, 2)), gru, layers.Bidirectional(lstm)])

    model = stack(v1.CuDNNGRU(3, return_sequences=True), v1.CuDNNLSTM(3))
    model.set_weights([normal(*weight.shape) for weight in model.get_weights()])
    model.save(FOLDER / "cudnn.h5")
    plain = stack(layers.GRU(3, return_sequences=True), layers.LSTM(3))
    plain.load_weights(FOLDER / "cudnn.h5")
    x = normal(3, 4, 2)
    np.savez(FOLDER / "cudnn.npz", x=x, expected=plain(x))


def write_in_training(name, model, x, y, ending):
    """Saves after two steps, and keeps the weights after two more."""
    for start in (0, 4):
        model.train_on_batch(x[start : start + 4], y[start : start + 4])
    model.save(FOLDER / f"{name}.{ending}")
    expected = model(x)
    for start in (0, 4):
        model.train_on_batch(x[start : start + 4], y[start : start + 4])
    if getattr(model.optimizer, "use_ema", False):
        model.optimizer.finalize_variable_values(model.trainable_variables)
    weights = {f"weight_{i}": weight for i, weight in enumerate(model.get_weights())}
    np.savez(FOLDER / f"{name}.npz", x=x, y=y, expected=expected, **weights)


def optimizers():
    old, new = keras.optimizers.legacy, keras.optimizers
    for file, optimizer in {
        "old_adam.h5": old.Adam(0.1, decay=0.5, amsgrad=True),
        "old_sgd.h5": old.SGD(0.1, momentum=0.9, nesterov=True),
        "old_rmsprop.h5": old.RMSprop(0.1, centered=True, epsilon=1e-12),
        "old_adadelta.h5": old.Adadelta(10.0),
        "old_adagrad.h5": old.Adagrad(0.1),
        "old_adamax.h5": old.Adamax(0.1),
        "new_adamw.h5": new.AdamW(0.1, amsgrad=True),
        "new_adam.keras": new.Adam(new.schedules.ExponentialDecay(0.1, 2, 0.5)),
        "new_averaged.keras": new.Adam(0.1, use_ema=True, ema_momentum=0.5),
        "new_sgd.keras": new.SGD(0.1),
        "new_rmsprop.keras": new.RMSprop(0.05, momentum=0.5),
    }.items():
        model = keras.Sequential([layers.Dense(3, "tanh", input_dim=3), layers.Dense(3)])
        model.compile(optimizer, keras.losses.MeanSquaredError(), run_eagerly=True)
        name, ending = file.split(".")
        write_in_training(name, model, normal(8, 3), normal(8, 3), ending)


def two_outputs():
    inputs = keras.Input((3,))
    model = keras.Model(inputs, [layers.Dense(1, "sigmoid", name=name)(inputs) for name in "ab"])
    losses = {"a": "binary_crossentropy", "b": keras.losses.Huber()}
    model.compile("adam", losses, ["accuracy", "mae"], [1, 0.5], run_eagerly=True)
    x, y = normal(8, 3), {name: (normal(8, 1) > 0).astype("float32") for name in "ab"}
    logs = model.test_on_batch(x, y, return_dict=True)
    for ending in ("h5", "keras"):
        model.save(FOLDER / f"two_outputs.{ending}")
    np.savez(FOLDER / "two_outputs.npz", x=x, **{f"y/{name}": y[name] for name in y})
    (FOLDER / "two_outputs.json").write_text(json.dumps(logs))


def unsupported():
    inputs = keras.Input((4, 4, 2))
    hidden = layers.Lambda(lambda x: x * 2, name="doubled")(inputs)
    hidden = layers.LocallyConnected2D(2, 4, name="local")(tf.math.lgamma(hidden))
    inner = keras.Sequential([layers.Reshape((1, 2)), layers.LSTM(2, time_major=True, name="turn")])
    keras.Model(inputs, inner(hidden)).save(FOLDER / "unsupported.h5")


keras.utils.set_random_seed(0)
for make in (
    images,
    sequences,
    attention,
    masks,
    tied,
    bound_training,
    bound_inference,
    own_code,
    gates,
    cudnn,
    optimizers,
    two_outputs,
    unsupported,
    videos,
):
    make()
