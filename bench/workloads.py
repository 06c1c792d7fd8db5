"""The benchmark's workloads, as Keras models with synthetic data.

python workloads.py DIR [NAME...]    writes DIR/NAME.keras (compiled) and DIR/NAME.npz (x, y)
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Workload:
    kind: str
    widths: tuple[int, ...]
    batch: int
    steps: int  # per epoch, sized so that the slowest peer needs a few seconds
    shape: tuple[int, ...]
    classes: int  # 1 means a sigmoid output with a binary target
    vocabulary: int = 0  # inputs are token ids when set
    blocks: int = 2  # of a transformer
    dropout: float = 0.0

    @property
    def label_shape(self) -> tuple[int, ...]:
        """A decoder has a label for each token, and a U-Net for each pixel."""
        return self.shape[: {"decoder": 1, "unet": 2}.get(self.kind, 0)]


SMALL = {
    "tiny_lstm": Workload("lstm", (10,), 16, 4096, (5, 3), 1),
    "mlp": Workload("mlp", (512, 256), 128, 256, (784,), 10),
    "convnet": Workload("convnet", (32, 64), 128, 48, (28, 28, 1), 10),
    "text_lstm": Workload("lstm", (128, 128), 32, 32, (80,), 1, vocabulary=20000),
    "transformer": Workload("transformer", (128, 4, 512), 32, 8, (128,), 10, vocabulary=8000),
    "resnet20": Workload("resnet", (16, 32, 64), 64, 4, (32, 32, 3), 10),
}
REAL_SIZE = {
    "bert6": Workload("transformer", (768, 12, 3072), 8, 2, (128,), 2, 30522, 6, dropout=0.1),
    "long_gpt": Workload("decoder", (256, 4, 1024), 2, 2, (1024,), 4096, 4096, blocks=4),
    "resnet50": Workload("resnet50", (3, 4, 6, 3), 8, 2, (224, 224, 3), 1000),
    "unet": Workload("unet", (32, 64, 128), 4, 4, (128, 128, 3), 3),
    "wide_mlp": Workload("mlp", (2048, 2048, 2048), 256, 12, (1024,), 100),
}
MAIN = SMALL | REAL_SIZE
# Other widths, batches and layers, so that nothing is tuned to those alone.
NEARBY = {
    "odd_mlp": Workload("mlp", (1000, 300, 75), 50, 128, (333,), 7),
    "odd_convnet": Workload("convnet", (24, 40, 72), 45, 16, (37, 31, 3), 7),
    "odd_lstm": Workload("lstm", (50, 100), 27, 48, (37,), 1, vocabulary=5000),
    "gru": Workload("gru", (128, 128), 32, 16, (80,), 1, vocabulary=20000),
    "odd_transformer": Workload("transformer", (90, 3, 200), 13, 16, (75,), 7, vocabulary=3000),
    "odd_resnet": Workload("resnet", (20, 40, 80), 6, 8, (45, 45, 3), 7),
    "mobilenet_v2": Workload("mobilenet", (), 16, 4, (96, 96, 3), 10),
}
WORKLOADS = MAIN | NEARBY


def make_data(name: str) -> tuple[np.ndarray, np.ndarray]:
    w, rng = WORKLOADS[name], np.random.default_rng(0)
    rows = w.batch * w.steps
    x: np.ndarray
    if w.vocabulary:
        x = rng.integers(0, w.vocabulary, (rows, *w.shape), dtype="int32")
    else:
        x = rng.random((rows, *w.shape), dtype="float32")
    if w.classes == 1:
        return x, rng.integers(0, 2, (rows, 1)).astype("float32")
    return x, rng.integers(0, w.classes, (rows, *w.label_shape), dtype="int32")


def conv(h: Any, filters: int, size: int = 3, stride: int = 1) -> Any:
    from keras import layers as L

    return L.BatchNormalization()(L.Conv2D(filters, size, stride, "same", use_bias=False)(h))


def resnet(h: Any, widths: tuple[int, ...]) -> Any:
    from keras import layers as L

    h = L.ReLU()(conv(h, widths[0]))
    for filters in widths:
        for block in range(3):
            stride = 2 if block == 0 and filters > widths[0] else 1
            branch = conv(L.ReLU()(conv(h, filters, stride=stride)), filters)
            skip = conv(h, filters, 1, 2) if stride == 2 else h
            h = L.ReLU()(L.Add()([skip, branch]))
    return L.GlobalAveragePooling2D()(h)


def bottleneck_resnet(h: Any, depths: tuple[int, ...]) -> Any:
    from keras import layers as L

    h = L.MaxPooling2D(3, 2, "same")(L.ReLU()(conv(h, 64, 7, 2)))
    for narrow, stride, is_first in bottlenecks(depths):
        branch = h
        for size, step in ((1, 1), (3, stride)):
            branch = L.ReLU()(conv(branch, narrow, size, step))
        skip = conv(h, 4 * narrow, 1, stride) if is_first else h
        h = L.ReLU()(L.Add()([skip, conv(branch, 4 * narrow, 1)]))
    return L.GlobalAveragePooling2D()(h)


def bottlenecks(depths: tuple[int, ...]) -> Iterator[tuple[int, int, bool]]:
    """Each block's inner width and stride, and whether it opens its stage."""
    for stage, depth in enumerate(depths):
        yield 64 * 2**stage, min(stage + 1, 2), True
        yield from [(64 * 2**stage, 1, False)] * (depth - 1)


def unet(h: Any, widths: tuple[int, ...]) -> Any:
    from keras import layers as L

    def twice(t: Any) -> Any:
        first, second = (L.Conv2D(widths[0], 3, 1, "same", activation="relu") for _ in range(2))
        return second(first(t))

    h = twice(h)
    if len(widths) == 1:
        return h
    coarse = unet(L.MaxPooling2D()(h), widths[1:])
    return twice(L.Concatenate()([L.Conv2DTranspose(widths[0], 2, 2)(coarse), h]))


def transformer(h: Any, w: Workload) -> Any:
    from keras import layers as L

    def add_and_normalize(skip: Any, branch: Any) -> Any:
        kept = L.Dropout(w.dropout)(branch) if w.dropout else branch
        return L.LayerNormalization()(L.Add()([skip, kept]))

    width, heads, inner = w.widths
    for _ in range(w.blocks):
        attention = L.MultiHeadAttention(heads, width // heads, dropout=w.dropout)
        h = add_and_normalize(h, attention(h, h, use_causal_mask=w.kind == "decoder"))
        h = add_and_normalize(h, L.Dense(width)(L.Dense(inner, activation="gelu")(h)))
    return h if w.kind == "decoder" else L.GlobalAveragePooling1D()(h)


def make_model(name: str, **compile_options: object) -> Any:
    import keras
    from keras import layers as L

    w = WORKLOADS[name]
    keras.utils.set_random_seed(0)
    inputs = keras.Input(w.shape, dtype="int32" if w.vocabulary else "float32")
    h = L.Embedding(w.vocabulary, w.widths[0])(inputs) if w.vocabulary else inputs
    if w.kind in ("lstm", "gru"):
        h = (L.LSTM if w.kind == "lstm" else L.GRU)(w.widths[-1])(h)
    elif w.kind == "mlp":
        for units in w.widths:
            h = L.Dense(units, activation="relu")(h)
    elif w.kind == "convnet":
        for filters in w.widths:
            h = L.MaxPooling2D()(L.Conv2D(filters, 3, activation="relu")(h))
        h = L.Dropout(0.5)(L.Flatten()(h))
    elif w.kind in ("transformer", "decoder"):
        h = transformer(h, w)
    elif w.kind in ("resnet", "resnet50", "unet"):
        h = {"resnet": resnet, "resnet50": bottleneck_resnet, "unet": unet}[w.kind](h, w.widths)
    else:
        h = keras.applications.MobileNetV2(w.shape, 1.0, False, None, h, "avg").output

    binary = w.classes == 1
    model = keras.Model(inputs, L.Dense(w.classes, "sigmoid" if binary else "softmax")(h))
    model.compile(
        keras.optimizers.RMSprop(0.05) if name == "tiny_lstm" else keras.optimizers.Adam(),
        "binary_crossentropy" if binary else "sparse_categorical_crossentropy",
        **compile_options,
    )
    return model


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or WORKLOADS:
        make_model(name).save(folder / f"{name}.keras")
        x, y = make_data(name)
        np.savez(folder / f"{name}.npz", x=x, y=y)
