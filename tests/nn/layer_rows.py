"""The rows of the layer harness. A row's name starts with the classes that it covers."""

import keras
import numpy as np
from harness import integers, normal
from keras import layers as L
from keras import ops

ACTIVATIONS = (
    "relu relu6 leaky_relu elu celu selu gelu sigmoid hard_sigmoid log_sigmoid tanh hard_tanh silu "
    "hard_silu mish softplus softsign softmax log_softmax hard_shrink soft_shrink "
    "tanh_shrink squareplus sparse_plus sparse_sigmoid"
).split()

ROWS = {}


def values(*shape):
    """7 rows, which in batches of 4 leave a short last batch."""
    return 2 * normal(7, *shape)


def one_batch(*shape):
    """For rows that are slow to compile, which a second size of batch would do twice."""
    return values(*shape)[:4]


def token_ids():
    ids = integers(4, 7, 5)
    ids[:, 2] = 1 + ids[:, 2] % 3  # No row is all padding.
    return ids


def row(name, x, **input_options):
    """Registers a function from an input to an output, or to a list of branches."""
    return lambda function: ROWS.setdefault(name, (x, input_options, function))


def chain(name, x, make_layers, **input_options):
    row(name, x, **input_options)(lambda h: through(h, *make_layers()))


def through(h, *layers):
    for layer in layers:
        h = layer(h)
    return h


def words(ids):
    return L.Embedding(4, 3, mask_zero=True)(ids)


def randomly(*weights):
    return {
        f"{weight}_initializer": keras.initializers.RandomNormal(0.5, 0.3) for weight in weights
    }


chain(
    "Dense Embedding: penalties, constraints and freezing",
    token_ids(),
    lambda: [
        L.Embedding(4, 3, embeddings_regularizer="l2"),
        L.Dense(3, "tanh", kernel_regularizer="l2", activity_regularizer="l2"),
        L.Dense(3, kernel_constraint=keras.constraints.MaxNorm(0.5), bias_constraint="non_neg"),
        L.Dense(3, kernel_constraint="unit_norm", use_bias=False),
        L.Dense(3, bias_regularizer="l1", **randomly("bias")),
        L.Dense(3, kernel_constraint=keras.constraints.MinMaxNorm(0.6, 0.8, 0.5, axis=1)),
        L.Dense(3, trainable=False),
    ],
)


@row("Activation ReLU LeakyReLU PReLU ELU Softmax Identity", values(2, 5))
def _(x):
    h = L.Dense(6)(x)
    layers = [
        *map(L.Activation, ACTIVATIONS),
        L.ReLU(),
        L.ReLU(1.5),
        L.ReLU(negative_slope=0.1),
        L.ReLU(2.0, 0.2, 0.5),
        L.LeakyReLU(),
        L.PReLU(**randomly("alpha")),
        L.PReLU(shared_axes=[1], alpha_regularizer="l2", **randomly("alpha")),
        L.ELU(0.7),
        L.Softmax(1),
        L.Softmax([1, 2]),
        L.Identity(),
        # Keras states a wrong size for the axis that glu halves, so it is averaged away.
        keras.Sequential([L.Activation("glu"), L.Permute((2, 1)), L.GlobalAveragePooling1D()]),
        L.Dense(2, L.LeakyReLU(0.1)),
    ]
    return [L.Activation("exponential")(h / 4), *(layer(h) for layer in layers)]


@row("Conv1D Conv1DTranspose DepthwiseConv1D SeparableConv1D", values(9, 3))
def _(x):
    h = L.Conv1D(4, 2, activation="tanh")(x)
    layers = [
        L.Conv1D(3, 3, padding="causal", dilation_rate=2),
        L.Conv1D(3, 3, 2, "causal"),
        L.Conv1D(6, 4, 3, "same", groups=2),
        L.Conv1DTranspose(2, 3, 2, "same"),
        L.Conv1DTranspose(2, 2, 3),
        L.Conv1DTranspose(2, 4, 3, "same", output_padding=2),
        L.DepthwiseConv1D(3, 2, "same", depth_multiplier=2),
        L.SeparableConv1D(3, 2, dilation_rate=3, depth_multiplier=2, pointwise_regularizer="l2"),
    ]
    return [layer(h) for layer in layers]


@row("Conv2D DepthwiseConv2D SeparableConv2D", values(7, 8, 3))
def _(x):
    h = L.Conv2D(4, (1, 2), activation="relu")(x)
    layers = [
        L.Conv2D(17, (4, 3), (2, 3), "same"),
        L.Conv2D(3, 2, padding="same", dilation_rate=(3, 2)),
        L.Conv2D(6, 3, groups=2),
        L.DepthwiseConv2D(3, 2, "same", use_bias=False),
        L.DepthwiseConv2D((2, 3), depth_multiplier=3, dilation_rate=2, depthwise_regularizer="l2"),
        L.SeparableConv2D(5, (3, 2), 2, depth_multiplier=2, activation="tanh"),
    ]
    return [layer(h) for layer in layers]


@row("Conv2DTranspose", values(3, 4, 2))
def _(x):
    h = L.Dense(3)(x)
    layers = [
        L.Conv2DTranspose(2, (3, 4), 2, "same"),
        L.Conv2DTranspose(2, (1, 2), (2, 3), "same"),
        L.Conv2DTranspose(2, (3, 1), 2),
        L.Conv2DTranspose(2, (3, 2), 3, output_padding=(1, 2)),
        L.Conv2DTranspose(2, (3, 4), 2, "same", output_padding=(0, 1)),
        L.Conv2DTranspose(2, 2, padding="same", dilation_rate=(2, 3)),
    ]
    return [layer(h) for layer in layers]


@row(
    "MaxPooling1D AveragePooling1D GlobalMaxPooling1D GlobalAveragePooling1D ZeroPadding1D "
    "Cropping1D UpSampling1D RepeatVector",
    values(7, 2),
)
def _(x):
    h = L.Dense(3)(x)
    layers = [
        L.MaxPooling1D(3, 2, "same"),
        L.AveragePooling1D(2),
        L.AveragePooling1D(4, 2, "same"),
        L.GlobalAveragePooling1D(keepdims=True),
        L.ZeroPadding1D((2, 1)),
        L.Cropping1D((1, 3)),
        L.UpSampling1D(3),
    ]
    return [L.RepeatVector(2)(L.GlobalMaxPooling1D()(h)), *(layer(h) for layer in layers)]


@row(
    "MaxPooling2D AveragePooling2D GlobalMaxPooling2D GlobalAveragePooling2D ZeroPadding2D "
    "Cropping2D UpSampling2D Reshape Permute Flatten",
    values(5, 4, 2),
)
def _(x):
    h = L.Conv2D(3, 1, activation="relu")(x)
    layers = [
        L.MaxPooling2D(),
        L.MaxPooling2D((3, 2), (2, 1), "same"),
        L.AveragePooling2D(2),
        L.AveragePooling2D(3, 2, "same"),
        L.GlobalMaxPooling2D(keepdims=True),
        L.GlobalAveragePooling2D(),
        L.ZeroPadding2D(((0, 1), (2, 0))),
        L.Cropping2D(((1, 2), (0, 1))),
        L.UpSampling2D((2, 3)),
        L.UpSampling2D((2, 3), interpolation="bilinear"),
        L.Reshape((-1, 6)),
        L.Permute((3, 1, 2)),
    ]
    return [layer(h) for layer in layers]


@row(
    "Conv3D Conv3DTranspose MaxPooling3D AveragePooling3D GlobalMaxPooling3D "
    "GlobalAveragePooling3D ZeroPadding3D Cropping3D UpSampling3D SpatialDropout3D",
    one_batch(4, 3, 5, 2),
)
def _(x):
    h = L.SpatialDropout3D(0.0)(L.Conv3D(4, (2, 1, 2), activation="tanh")(x))
    layers = [
        L.Conv3D(2, (3, 2, 2), (2, 1, 3), "same", groups=2),
        L.Conv3DTranspose(1, (2, 3, 1), (2, 1, 2), "same"),
        L.MaxPooling3D((2, 3, 2), (2, 1, 3), "same"),
        L.AveragePooling3D(2, padding="same"),
        L.GlobalMaxPooling3D(keepdims=True),
        L.GlobalAveragePooling3D(),
        L.ZeroPadding3D(((0, 1), (2, 0), (1, 1))),
        L.Cropping3D(((1, 0), (0, 1), (1, 2))),
        L.UpSampling3D((2, 1, 3)),
    ]
    return [layer(h) for layer in layers]


@row("Conv1D Conv2D MaxPooling2D Flatten: channels first", one_batch(2, 5, 6))
def _(x):
    first = {"data_format": "channels_first"}
    h = L.Conv2D(3, 2, activation="tanh", **randomly("bias"), **first)(x)
    layers = [
        L.Conv2DTranspose(2, (3, 2), 2, **first),
        L.SeparableConv2D(2, 2, depth_multiplier=2, **first),
        L.MaxPooling2D((2, 3), **first),
        L.GlobalAveragePooling2D(keepdims=True, **first),
        L.GlobalMaxPooling2D(**first),
        L.ZeroPadding2D(((0, 1), (2, 0)), **first),
        L.Cropping2D(((1, 2), (0, 1)), **first),
        L.UpSampling2D((2, 3), **first),
        L.Resizing(3, 7, **first),
        L.Flatten(**first),
    ]
    steps = L.Conv1D(2, 3, padding="causal", **first)(L.Reshape((3, 20))(h))
    return [L.AveragePooling1D(3, **first)(steps), *(layer(h) for layer in layers)]


@row("Resizing CenterCrop", one_batch(6, 9, 2))
def _(x):
    h = L.Dense(2)(x)
    layers = [
        L.Resizing(4, 11),
        L.Resizing(4, 4, "nearest", crop_to_aspect_ratio=True),
        L.Resizing(5, 5, "bicubic", pad_to_aspect_ratio=True, fill_value=0.5),
        L.Resizing(3, 4, "lanczos3", antialias=True),
        L.CenterCrop(3, 4),
        L.CenterCrop(8, 5),
    ]
    return [layer(h) for layer in layers]


# Each range is one number, so that no draw matters. test_image_layers.py looks at the draws.
@row(
    "RandomFlip RandomRotation RandomZoom RandomTranslation RandomCrop RandomContrast "
    "RandomBrightness",
    one_batch(5, 7, 2),
)
def _(x):
    h = L.Dense(2)(x)
    layers = [
        L.RandomRotation((0.07, 0.07)),
        L.RandomZoom((0.4, 0.4), (-0.3, -0.3), "constant", fill_value=0.5),
        L.RandomTranslation((0.27, 0.27), (-0.4, -0.4), "wrap", "nearest"),
        L.RandomContrast((-0.3, 0.3), (-2, 3)),
        L.RandomBrightness((0.1, 0.1), (-2, 3)),
        L.RandomCrop(5, 7),
    ]
    for layer in layers:
        layer.supports_jit = True  # Or Keras compiles each op by itself.
    return [L.RandomFlip("horizontal")(h + ops.flip(h, 2)), *(layer(h) for layer in layers)]


chain(
    "Conv2D UpSampling2D: images of unknown size",
    values(6, 4, 2),
    lambda: [
        L.Conv2D(3, 3, 2, "same"),
        L.UpSampling2D(interpolation="bilinear"),
        L.Conv2DTranspose(7, 2, 2),
        L.Reshape((-1, 21)),
        L.Conv1D(2, 3),
        L.EinsumDense("abc,cd->abd", (None, 2)),
        L.GRU(2),
    ],
    shape=(None, None, 2),
)

chain(
    "BatchNormalization",
    values(3, 4, 2),
    lambda: [
        L.Conv2D(3, 2, activation="tanh"),
        L.BatchNormalization(momentum=0.8),
        L.Activation("tanh"),
        L.BatchNormalization(axis=1, scale=False),
        L.BatchNormalization(trainable=False),
    ],
)


@row("LayerNormalization GroupNormalization RMSNormalization UnitNormalization", values(4, 2, 3))
def _(x):
    h = L.Dense(6)(x)
    layers = [
        L.LayerNormalization(**randomly("gamma", "beta")),
        L.LayerNormalization([1, 3], center=False, gamma_regularizer="l2"),
        L.LayerNormalization(2, epsilon=0.1, scale=False),
        L.LayerNormalization(rms_scaling=True),
        L.GroupNormalization(2, **randomly("gamma", "beta")),
        L.GroupNormalization(-1),
        L.GroupNormalization(2, axis=1),
        L.RMSNormalization(),
        L.RMSNormalization([2, 3]),
        L.UnitNormalization([1, 3]),
    ]
    return [layer(h) for layer in layers]


@row("Normalization Rescaling ActivityRegularization", values(2, 3))
def _(x):
    adapted = [L.Normalization(), L.Normalization(None), L.Normalization((1, 2), invert=True)]
    for layer in adapted:
        layer.adapt(1 + values(2, 3))
    layers = [
        *adapted,
        L.Normalization(mean=[1, 2, 3], variance=[4, 0.5, 6]),
        L.Normalization(None, mean=1.0, variance=3.0),
        L.Rescaling(0.5, -1),
        L.Rescaling([1, 2, 0.5]),
        L.ActivityRegularization(0.01, 0.02),
    ]
    h = L.Dense(3)(x)
    return [layer(h) for layer in layers]


# Random draws cannot match Keras's; noise_test.cpp checks their statistics.
chain(
    "Dropout AlphaDropout SpatialDropout1D SpatialDropout2D GaussianDropout GaussianNoise",
    values(2, 3, 2),
    lambda: [
        L.Dense(3),
        L.Dropout(0.0),
        L.AlphaDropout(0.0),
        L.SpatialDropout2D(0.0),
        L.Reshape((6, 3)),
        L.SpatialDropout1D(0.0),
        L.GaussianDropout(0.0),
        L.GaussianNoise(0.0),
    ],
)

MERGES = [L.Add, L.Multiply, L.Average, L.Maximum, L.Minimum]


@row("Add Subtract Multiply Average Maximum Minimum Concatenate Dot", values(4, 2))
def _(x):
    a, b = L.Dense(3, "tanh")(x), L.Dense(3)(x)
    vector = L.GlobalAveragePooling1D()(b)
    return [
        *(merge()([a, b, vector]) for merge in MERGES),
        L.Subtract()([a, b]),
        L.Concatenate(1)([a, b]),
        L.Dot(-1)([a, b]),
        L.Dot(1, normalize=True)([vector, L.Dense(3)(vector)]),
        L.Dot((2, 1))([a, vector]),
    ]


@row("Masking: merged masks", token_ids())
def _(ids):
    a = words(ids)
    b = L.Masking(1.0)(L.Reshape((5, 1))(ops.cast(ids, "float32")))
    b = L.Dense(3, "tanh")(b)
    merged = [merge()([a, b]) for merge in [*MERGES, L.Subtract, L.Concatenate]]
    merged += [merge()([a, words(ids)]) for merge in [*MERGES, L.Concatenate]]
    merged += [merge()([a, a * 2]) for merge in [*MERGES, L.Concatenate]]
    merged += [L.Concatenate(1)([a, b]), L.LayerNormalization()(a), L.BatchNormalization()(a)]
    scores = L.Softmax()(ops.sum(a, -1), mask=ops.not_equal(ids, 0))
    return [scores, *(h * 1 for h in merged), *(L.GlobalAveragePooling1D()(h) for h in merged)]


@row("LSTM", values(4, 3))
def _(x):
    h = L.LSTM(7, return_sequences=True)(x)
    return [
        L.LSTM(2, use_bias=False, go_backwards=True, return_sequences=True)(h),
        L.LSTM(3, activation="softsign", recurrent_activation="hard_sigmoid")(h),
    ]


@row("GRU SimpleRNN", values(4, 3))
def _(x):
    h = L.GRU(3, return_sequences=True, **randomly("bias"))(x)
    return [
        L.GRU(2, reset_after=False, go_backwards=True, **randomly("bias"))(h),
        L.GRU(2, use_bias=False, activation="elu")(h),
        L.SimpleRNN(2, return_sequences=True)(h),
    ]


@row("LSTM GRU SimpleRNN: masks and states", token_ids(), shape=(None,))
def _(ids):
    h = words(ids)
    _, *states = L.LSTM(3, return_state=True, go_backwards=True)(h)
    zeroing = L.LSTM(3, return_sequences=True, zero_output_for_mask=True)
    h = zeroing(h, initial_state=states, mask=ops.not_equal(ids, 0))
    h = L.GRU(3, return_sequences=True)(h)
    h, state = L.GRU(3, return_sequences=True, return_state=True)(h, initial_state=states[1])
    return L.SimpleRNN(3)(sequences=h, initial_state=state)


@row("RNN LSTMCell GRUCell SimpleRNNCell StackedRNNCells", token_ids()[:4])
def _(ids):
    h, last, state = L.RNN(L.LSTMCell(3), return_sequences=True, return_state=True)(words(ids))
    stack = L.RNN([L.GRUCell(2), L.SimpleRNNCell(3)], go_backwards=True)
    return [
        last,
        stack(words(ids)),
        L.RNN(L.SimpleRNNCell(3))(h * 1, initial_state=state),
        L.Bidirectional(L.RNN(L.SimpleRNNCell(2)))(words(ids)),
    ]


@row("ConvLSTM1D ConvLSTM2D ConvLSTM3D", one_batch(3, 4, 3, 2))
def _(x):
    images = L.ConvLSTM2D(2, (2, 3), (2, 1), "same", return_sequences=True, return_state=True)
    h, _, cell = images(x)
    lines = L.ConvLSTM1D(2, 2, go_backwards=True, data_format="channels_first")
    volumes = L.ConvLSTM3D(1, (1, 2, 1), use_bias=False)
    return [cell, lines(L.Reshape((3, 3, 4))(h)), volumes(L.Reshape((3, 2, 3, 1, 2))(h))]


@row("Bidirectional", token_ids())
def _(ids):
    h = words(ids)
    both = L.Bidirectional(L.LSTM(2, return_sequences=True, return_state=True))
    h, *states = both(h)
    other = L.GRU(2, go_backwards=True)
    return [
        h * 1,
        L.Bidirectional(L.SimpleRNN(2), "mul", backward_layer=other)(h, initial_state=states[1:3]),
        L.Bidirectional(L.SimpleRNN(2, return_sequences=True), "sum")(h) * 1,
        L.Bidirectional(L.SimpleRNN(2, trainable=False), "ave")(h),
        *L.Bidirectional(L.SimpleRNN(2), None)(h),
    ]


@row("TimeDistributed", values(3, 4, 2))
def _(x):
    h = L.TimeDistributed(L.Conv1D(3, 2, activation="tanh"))(x)
    inner = keras.Sequential([L.Flatten(), L.Dense(2, "tanh"), L.BatchNormalization(momentum=0.5)])
    return [L.TimeDistributed(inner)(h), L.TimeDistributed(L.Dense(2))(h)]


@row("EinsumDense", values(3, 4))
def _(x):
    h = L.EinsumDense("abc,cd->abd", (3, 5), "tanh", "d")(x)
    return [
        L.EinsumDense("abc,bcde->ade", (2, 3), bias_axes="d")(h),
        L.EinsumDense("...x,xy->...y", 2)(h),
        L.EinsumDense("ab...,bc->ac...", 2, bias_axes="c")(h),
    ]


@row("MultiHeadAttention: self, cross, causal and keywords", values(4, 3))
def _(x):
    h, memory = L.Dense(3, "tanh")(x), L.Conv1D(5, 2)(x)
    keys = L.Dense(3)(memory)
    grid = L.Reshape((2, 2, 3))(h)
    wide = L.MultiHeadAttention(2, 3, 4, output_shape=(2, 2), use_bias=False)
    return [
        L.MultiHeadAttention(2, 2, kernel_regularizer="l2")(h, h, use_causal_mask=True),
        L.MultiHeadAttention(2, 2)(query=h, value=memory, key=keys),
        *wide(h, L.Dense(5)(x), h * 2, return_attention_scores=True),
        L.MultiHeadAttention(1, 2, use_gate=True, sliding_window=2)(h, value=h),
        L.MultiHeadAttention(2, 2)(grid, grid),
        L.MultiHeadAttention(2, 2, attention_axes=2)(grid, grid),
    ]


@row("MultiHeadAttention: masks", token_ids())
def _(ids):
    pairs = ops.greater_equal(ids[:, :, None], ids[:, None, :])
    plain, h = words(ids) * 2, words(ids)
    return [
        L.MultiHeadAttention(2, 2)(query=plain, value=words(ids)),
        L.MultiHeadAttention(2, 2)(plain, plain, attention_mask=pairs, use_causal_mask=True),
        L.MultiHeadAttention(2, 2)(h, plain, h, return_attention_scores=True)[1] * 1,
        L.MultiHeadAttention(2, 2)(h, h) * 1,
    ]


@row("MultiHeadAttention: a masked transformer", token_ids())
def _(ids):
    h = words(ids)
    for _ in range(2):
        h = L.LayerNormalization()(L.Add()([h, L.MultiHeadAttention(2, 2)(h, h)]))
    return [h * 1, L.GlobalAveragePooling1D()(h)]


@row("GroupedQueryAttention Attention AdditiveAttention", one_batch(4, 3))
def _(x):
    h, memory = L.Dense(3, "tanh")(x), L.Conv1D(3, 2)(x)
    keys = L.Dense(3)(memory)
    gated = L.GroupQueryAttention(2, 2, 1, use_bias=False, use_gate=True, sliding_window=2)
    return [
        L.GroupQueryAttention(2, 4, 2, kernel_regularizer="l2")(h, h, use_causal_mask=True),
        *gated(h, memory, keys, return_attention_scores=True),
        L.Attention(use_scale=True)([h, memory, keys]),
        *L.Attention(True, "concat")([h, h], use_causal_mask=True, return_attention_scores=True),
        L.AdditiveAttention()([h, keys]),
    ]


@row("GroupedQueryAttention Attention AdditiveAttention: masks", token_ids()[:4])
def _(ids):
    pairs = ops.greater_equal(ids[:, :, None], ids[:, None, :])
    plain, h = words(ids) * 2, words(ids)
    return [
        L.GroupQueryAttention(2, 2, 1)(plain, words(ids), attention_mask=pairs),
        L.GlobalAveragePooling1D()(L.GroupQueryAttention(2, 2, 1)(h, h)),
        L.Attention()([h, h], use_causal_mask=True) * 1,
        L.Attention()([plain, plain], mask=[ids < 3, ids > 0]) * 1,
        L.GlobalAveragePooling1D()(L.AdditiveAttention(False)([h, h])),
    ]


@row("InputLayer Sequential Functional: shared and nested", values(3))
def _(x):
    inner_input = keras.Input((3,))
    inner = keras.Model(inner_input, L.Dense(3, "tanh")(inner_input))
    shared = L.Dense(3)
    return through(x, shared, inner, shared, inner, keras.Sequential([L.Dense(3)]), inner)


@row("Dense: arithmetic ops", values(2, 3))
def _(x):
    a, b = L.Dense(3, "tanh")(x), L.Dense(3, "sigmoid")(x)
    unary = (
        "sign square exp expm1 sin cos tanh erf floor round stop_gradient relu relu6 sigmoid "
        "softplus selu silu softsign hard_sigmoid hard_silu log_sigmoid gelu elu leaky_relu "
        "softmax log_softmax normalize zeros_like ones_like"
    )
    reductions = "sum mean max amax min amin var std"
    flags = [a < b, a <= 0, a > b, a >= 0.5, ops.equal(a, a), ops.not_equal(a, b)]
    flags += [flags[0] & flags[1], flags[0] | flags[3], ~flags[0]]
    flags += [ops.any(flags[1], -1), ops.all(flags[1], 1, keepdims=True)]
    return [
        *(a + b, 1 - a, a * 2, a / (b + 1), -a, abs(a), b**2, a * np.float32([1, 2, 3])),
        *(ops.divide(a, 2), ops.divide_no_nan(a, b + 1), ops.mod(a, 0.7), ops.clip(a, -0.5, 0.2)),
        *(ops.maximum(a, b), ops.minimum(a, 0.1), ops.where(flags[0], a, 2.0)),
        *(getattr(ops, name)(a) for name in unary.split()),
        *(getattr(ops, name)(b + 0.5) for name in ["sqrt", "rsqrt", "log", "log1p"]),
        *(getattr(ops, name)(a, axis=(1, 2)) for name in reductions.split()),
        *(ops.cast(flag, "float32") for flag in flags),
        keras.src.ops.numpy.Abs()(a),
        ops.gelu(a, approximate=False),
        ops.convert_to_tensor(a, "float32"),
        ops.one_hot(ops.argmax(a, 1), 2),
        ops.matmul(a, ops.swapaxes(b, 1, 2)),
        ops.einsum("bij,bkj->bki", a, b),
    ]


@row("Dense: shape ops", values(4, 2))
def _(x):
    h = L.Dense(3)(x)
    return [
        *(h[:, -1], h[:, 1:3, ::2], h[..., None, ::-1], h[:, -2:0:-1], h[:, :-1, 0]),
        *ops.split(h, 2, 1),
        *ops.split(h, [1], -1),
        ops.squeeze(ops.expand_dims(h, 2), 2),
        ops.reshape(h, (-1, 6, 2)),
        h + ops.broadcast_to(h[:1, :1], (1, 4, 3)),
        ops.transpose(h, (0, 2, 1)),
        ops.moveaxis(h, 1, -1),
        ops.flip(h, 1),
        ops.concatenate([h, h * 2], -1),
        ops.stack([h, h * 2], 2),
        ops.repeat(h, 2, 1),
        ops.tile(h, (1, 2, 3)),
        ops.pad(h, ((0, 0), (1, 2), (0, 1))),
        ops.pad(h, ((0, 0), (1, 0), (0, 0)), constant_values=0.5),
    ]


def make_model(name):
    x, input_options, function = ROWS[name]
    inputs = keras.Input(**{"shape": x.shape[1:], "dtype": x.dtype, **input_options})
    outputs = function(inputs)
    if isinstance(outputs, list):
        outputs = L.Concatenate()([L.Flatten()(branch) for branch in outputs])
    return keras.Model(inputs, outputs), x
