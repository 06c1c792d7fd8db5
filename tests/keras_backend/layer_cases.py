"""Each built-in layer, as a function that makes it, with the shape of an example."""

from collections.abc import Callable
from typing import NamedTuple

from keras import layers, ops

LINE, IMAGE, VOLUME = (5, 3), (6, 6, 3), (3, 4, 3, 2)
SHAPES = {1: LINE, 2: IMAGE, 3: VOLUME}


def plainly(layer, x):
    return layer(x)


def on_two(layer, x):
    return layer([x, ops.flip(x, 1) ** 2])


def on_itself(layer, x):
    return layer(x, x[:, 1:], use_causal_mask=True)


def on_ids(layer, x):
    return layer(ops.cast(x * 3, "int32"))


def masked(layer, x):
    return layer(x, mask=x[..., 0] > 0.4)


def from_a_state(layer, x):
    return layer(x, mask=x[..., 0] > 0.4, initial_state=[x[:, 0], x[:, 1]])


def with_boxes(layer, x):
    boxes = {"boxes": x[:, :, :4, 0], "labels": x[:, :, 0, 1]}
    return layer({"images": x, "bounding_boxes": boxes})["bounding_boxes"]["boxes"]


class Case(NamedTuple):
    name: str
    make: Callable
    shape: tuple
    apply: Callable


def case(name, *arguments, shape=LINE, apply=plainly, **options):
    """A function among the arguments makes an inner layer."""

    def make():
        return getattr(layers, name)(*(x() if callable(x) else x for x in arguments), **options)

    return Case(name, make, shape, apply)


def each(names, *arguments, **options):
    return [case(name, *arguments, **options) for name in names.split()]


def each_rank(names, *arguments, ranks=(1, 2, 3), **options):
    return [
        case(name.replace("#", f"{rank}D"), *arguments, shape=SHAPES[rank], **options)
        for name in names.split()
        for rank in ranks
    ]


def recurrent(cell):
    return Case(cell, lambda: layers.RNN(getattr(layers, cell)(2), True), LINE, masked)


def stateful():
    layer = layers.LSTM(2, stateful=True)
    layer.build((4, *LINE))
    return layer


def normalization():
    layer = layers.Normalization(mean=0.5, variance=2.0)
    layer.build((None, *LINE))
    return layer


SEQUENCES = {"return_sequences": True, "apply": masked}
UNIT = {"shape": IMAGE, "value_range": (0, 1)}

DETERMINISTIC = [
    *each("ELU Flatten Identity LeakyReLU Masking PReLU Softmax UnitNormalization"),
    *each("BatchNormalization LayerNormalization RMSNormalization"),
    *each("Add Average Concatenate Maximum Minimum Multiply Subtract", apply=on_two),
    *each("Attention AdditiveAttention", apply=on_two),
    *each("Dense TernaryDense", 4),
    *each("Embedding ReversibleEmbedding", 5, 2, apply=on_ids),
    *each("CenterCrop Resizing", 4, 5, shape=IMAGE),
    case("AutoContrast", **UNIT),
    case("Equalization", bins=4, **UNIT),
    *each_rank("Conv# Conv#Transpose", 2, 2, strides=2),
    *each_rank("DepthwiseConv#", 2, ranks=(1, 2)),
    *each_rank("SeparableConv#", 2, 2, ranks=(1, 2)),
    *each_rank("AveragePooling# MaxPooling# AdaptiveAveragePooling# AdaptiveMaxPooling#", 2),
    *each_rank("GlobalAveragePooling# GlobalMaxPooling# UpSampling# ZeroPadding#"),
    *each_rank("Cropping#", 1),
    *(case(f"ConvLSTM{rank}D", 2, 2, shape=(2, *SHAPES[rank])) for rank in SHAPES),
    *each("LSTM GRU SimpleRNN", 2, go_backwards=True, return_state=True, **SEQUENCES),
    *map(recurrent, ("LSTMCell", "GRUCell", "SimpleRNNCell")),
    case("LSTM", 2),
    case("LSTM", 3, return_sequences=True, use_bias=False, apply=from_a_state),
    case("LSTM", 2, zero_output_for_mask=True, apply=masked),
    case("LSTM", 2, activation="softsign", unroll=True, **SEQUENCES),
    case("GRU", 2, use_bias=False),
    case("GRU", 2, reset_after=False),
    case("Bidirectional", lambda: layers.LSTM(2, return_sequences=True), apply=masked),
    case("Bidirectional", lambda: layers.GRU(2, return_sequences=True), apply=masked),
    case("Bidirectional", lambda: layers.LSTM(2)),
    case("RNN", lambda: [layers.LSTMCell(3), layers.LSTMCell(2)], **SEQUENCES),
    Case(
        "StackedRNNCells",
        lambda: layers.RNN(layers.StackedRNNCells([layers.GRUCell(3), layers.SimpleRNNCell(2)])),
        LINE,
        plainly,
    ),
    case("Activation", "mish"),
    case("ActivityRegularization", 0.1, 0.2),
    case("BatchNormalization", axis=1, epsilon=0.1, shape=IMAGE),
    case("BatchNormalization", apply=masked),
    case("CategoryEncoding", 5, "count", shape=(4,), apply=on_ids),
    case("ContrastLimitedAdaptiveHistogramEqualization", tile_grid_size=(2, 2), **UNIT),
    case("Discretization", [0.3, 0.6]),
    case("Dot", 2, normalize=True, apply=on_two),
    case("EinsumDense", "abc,cd->abd", (5, 2), bias_axes="d"),
    case("GroupNormalization", 2, shape=(5, 4)),
    case("GroupQueryAttention", 2, 4, 2, apply=on_itself),
    case("Lambda", lambda: ops.square),
    case("MelSpectrogram", 16, 8, num_mel_bins=3, power_to_db=False, shape=(40,)),
    case("MultiHeadAttention", 2, 3, apply=on_itself),
    Case("Normalization", normalization, LINE, plainly),
    case("Permute", (2, 1)),
    case("Pipeline", lambda: [layers.Rescaling(2.0), layers.CenterCrop(3, 3)], shape=IMAGE),
    case("ReLU", 0.8, 0.1, 0.3),
    case("RepeatVector", 2, shape=(3,)),
    case("Rescaling", 2.0, -1.0),
    case("Reshape", (3, -1)),
    case("STFTSpectrogram", "real", 8, 4, 8, shape=(24, 1)),
    case("TimeDistributed", lambda: layers.Dense(2)),
]

#: JAX's `fit` cannot trace the first, and drops what the others assign in `call`.
BEYOND_JAX_FIT = [
    case("MaxNumBoundingBoxes", 5, bounding_box_format="xyxy", shape=IMAGE, apply=with_boxes),
    Case("LSTM", stateful, LINE, plainly),
    case("SpectralNormalization", lambda: layers.Dense(2)),
]

#: The size of its blur is random, so on JAX too it needs `jit_compile=False`.
EAGER = case("RandomElasticTransform", **UNIT)

RANDOM = [
    *each("AlphaDropout Dropout GaussianDropout GaussianNoise", 0.3),
    *each_rank("SpatialDropout#", 0.3),
    *each("CutMix MixUp Mosaic RandomFlip RandomGrayscale", shape=IMAGE),
    *each("AugMix RandAugment RandomErasing RandomGaussianBlur", **UNIT),
    *each("RandomInvert", 0.5, **UNIT),
    *each("RandomBrightness RandomColorDegeneration RandomContrast RandomHue", 0.4, **UNIT),
    *each("RandomSaturation RandomSharpness Solarization", 0.4, **UNIT),
    *each("RandomShear RandomTranslation RandomZoom", 0.3, 0.3, shape=IMAGE),
    *each("LSTM GRU SimpleRNN", 2, dropout=0.3, recurrent_dropout=0.3),
    case("LSTM", 2, dropout=0.3),
    case("MultiHeadAttention", 2, 3, dropout=0.3, apply=on_itself),
    case("RandomColorJitter", brightness_factor=0.2, hue_factor=0.2, **UNIT),
    case("RandomCrop", 4, 3, shape=IMAGE),
    case("RandomPerspective", scale=0.3, shape=IMAGE),
    case("RandomPosterization", (1, 6), **UNIT),
    case("RandomRotation", 0.3, shape=IMAGE),
]
