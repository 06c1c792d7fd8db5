"""The benchmark's workloads, as Keras models with synthetic data.

python workloads.py DIR [NAME...]    writes DIR/NAME.keras (compiled) and DIR/NAME.npz (x, y)
"""

import sys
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


MAIN = {
    "tiny_lstm": Workload("lstm", (10,), 16, 4096, (5, 3), 1),
    "mlp": Workload("mlp", (512, 256), 128, 256, (784,), 10),
    "convnet": Workload("convnet", (32, 64), 128, 48, (28, 28, 1), 10),
    "text_lstm": Workload("lstm", (128, 128), 32, 32, (80,), 1, vocabulary=20000),
    "transformer": Workload("transformer", (128, 4, 512), 32, 8, (128,), 10, vocabulary=8000),
    "resnet20": Workload("resnet", (16, 32, 64), 64, 4, (32, 32, 3), 10),
}
# Other widths, batches and layers, so that nothing is tuned to the six alone.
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
    return x, rng.integers(0, w.classes, rows, dtype="int32")


def resnet(h: Any, widths: tuple[int, ...]) -> Any:
    from keras import layers as L

    def conv(t: Any, filters: int, size: int = 3, stride: int = 1) -> Any:
        return L.BatchNormalization()(L.Conv2D(filters, size, stride, "same", use_bias=False)(t))

    h = L.ReLU()(conv(h, widths[0]))
    for filters in widths:
        for block in range(3):
            stride = 2 if block == 0 and filters > widths[0] else 1
            branch = conv(L.ReLU()(conv(h, filters, stride=stride)), filters)
            skip = conv(h, filters, 1, 2) if stride == 2 else h
            h = L.ReLU()(L.Add()([skip, branch]))
    return L.GlobalAveragePooling2D()(h)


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
    elif w.kind == "transformer":
        width, heads, inner = w.widths
        for _ in range(2):
            attended = L.MultiHeadAttention(heads, width // heads)(h, h)
            h = L.LayerNormalization()(L.Add()([h, attended]))
            mixed = L.Dense(width)(L.Dense(inner, activation="gelu")(h))
            h = L.LayerNormalization()(L.Add()([h, mixed]))
        h = L.GlobalAveragePooling1D()(h)
    elif w.kind == "resnet":
        h = resnet(h, w.widths)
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
