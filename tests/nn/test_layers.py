"""Every layer trains as it does in Keras. 7 rows in batches of 4 leave a short last batch."""

import keras
import pytest
from harness import assert_trains_like_keras, integers, normal
from keras import layers as L

ACTIVATIONS = (
    "relu relu6 leaky_relu elu celu selu gelu sigmoid hard_sigmoid log_sigmoid tanh hard_tanh silu "
    "hard_silu mish softplus softsign exponential softmax log_softmax"
).split()


def masked(*layers):
    return [L.Embedding(4, 3, mask_zero=True), *layers]


# Name: (the shape of one example, or the length of a row of token ids; the layers).
ROWS = {
    "Dense": ((3, 5), lambda: [L.Dense(7, "tanh"), L.Dense(1, use_bias=False)]),
    "Dense-penalties": (
        (5,),
        lambda: [
            L.Dense(3, kernel_regularizer="l2", bias_regularizer="l1", activity_regularizer="l2"),
            L.Dense(3, kernel_constraint=keras.constraints.MaxNorm(0.5), bias_constraint="non_neg"),
            L.Dense(3, kernel_constraint="unit_norm"),
            L.Dense(3, kernel_constraint=keras.constraints.MinMaxNorm(0.6, 0.8, 0.5, axis=1)),
        ],
    ),
    "Dense-frozen": ((5,), lambda: [L.Dense(3), L.Dense(3, trainable=False)]),
    "Conv2D": ((7, 6, 3), lambda: [L.Conv2D(5, 3, activation="relu"), L.Conv2D(2, (1, 2))]),
    "Conv2D-strides": ((7, 8, 1), lambda: [L.Conv2D(3, 2), L.Conv2D(17, (4, 3), (2, 3), "same")]),
    "Conv2D-dilation": (
        (7, 6, 2),
        lambda: [L.Conv2D(3, 1), L.Conv2D(3, 2, padding="same", dilation_rate=(3, 2))],
    ),
    "Conv2D-groups": ((5, 6, 2), lambda: [L.Conv2D(4, 1), L.Conv2D(6, 3, groups=2)]),
    "MaxPooling2D": (
        (9, 7, 2),
        lambda: [
            L.Conv2D(3, 1, activation="relu"),
            L.MaxPooling2D(),
            L.MaxPooling2D((3, 2), (2, 1), "same"),
        ],
    ),
    "Flatten": ((3, 2, 5), lambda: [L.Flatten(), L.Dense(2)]),
    "Dropout": ((5,), lambda: [L.Dense(3), L.Dropout(0.0)]),
    "BatchNormalization": (
        (3, 4, 2),
        lambda: [
            L.Conv2D(3, 2, activation="tanh"),
            L.BatchNormalization(momentum=0.8),
            L.Activation("tanh"),
            L.BatchNormalization(axis=1, scale=False),
            L.BatchNormalization(trainable=False),
        ],
    ),
    "BatchNormalization-mask": (5, lambda: masked(L.BatchNormalization(), L.LSTM(2))),
    "Embedding": (5, lambda: [L.Embedding(4, 3, embeddings_regularizer="l2")]),
    "LSTM": ((5, 3), lambda: [L.LSTM(7, return_sequences=True), L.LSTM(2, use_bias=False)]),
    "LSTM-backwards": ((4, 3), lambda: [L.LSTM(3, go_backwards=True, return_sequences=True)]),
    "LSTM-activations": (
        (4, 3),
        lambda: [L.Dense(2), L.LSTM(3, activation="softsign", recurrent_activation="hard_sigmoid")],
    ),
    "LSTM-mask": (
        5,
        lambda: masked(
            L.LSTM(3, return_sequences=True, zero_output_for_mask=True),
            L.LSTM(2, activation="elu", go_backwards=True),
        ),
    ),
    "LSTM-masked-loss": (5, lambda: masked(L.LSTM(3, return_sequences=True), L.Dense(2))),
    **{
        f"Activation-{name}": ((5,), lambda name=name: [L.Dense(6), L.Activation(name)])
        for name in ACTIVATIONS
    },
}


def check_model(folder, model, x, **options):
    model.compile(keras.optimizers.SGD(0.05), "mse")
    y = normal(len(x), *model.output_shape[1:], seed=1)
    assert_trains_like_keras(folder, model, x, y, **options)


@pytest.mark.parametrize("name", ROWS)
def test_layer(name, tmp_path):
    shape, make_layers = ROWS[name]
    x = integers(4, 7, shape) if isinstance(shape, int) else 2 * normal(7, *shape)
    model = keras.Sequential([keras.Input(x.shape[1:], dtype=x.dtype), *make_layers()])
    check_model(tmp_path, model, x)


def test_states_pass_between_lstms(tmp_path):
    ids = keras.Input((5,), dtype="int32")
    words = L.Embedding(4, 3, mask_zero=True)(ids)
    _, *states = L.LSTM(3, return_state=True)(words)
    model = keras.Model(ids, L.LSTM(3, return_sequences=True)(words, initial_state=states))
    check_model(tmp_path, model, integers(4, 7, 5))


def test_stateful_lstm(tmp_path):
    model = keras.Sequential([keras.Input((3, 2), batch_size=4), L.LSTM(3, stateful=True)])
    check_model(tmp_path, model, normal(12, 3, 2))


def test_shared_and_nested_models(tmp_path):
    inner_input = keras.Input((3,))
    inner = keras.Model(inner_input, L.Dense(3, "tanh")(inner_input))
    shared, outer_input = L.Dense(3), keras.Input((3,))
    row = keras.Sequential([L.Dense(3), L.Dense(2)])
    model = keras.Model(outer_input, row(inner(shared(inner(shared(outer_input))))))
    check_model(tmp_path, model, normal(7, 3))
