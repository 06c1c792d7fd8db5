"""The six benchmark workloads, as Keras models with synthetic data.

python workloads.py DIR    writes DIR/NAME.keras (compiled) and DIR/NAME.npz (x, y)
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Workload:
    batch: int
    steps: int  # per epoch, sized so that the slowest peer needs a few seconds
    shape: tuple[int, ...]
    classes: int  # 1 means a sigmoid output with a binary target
    vocabulary: int = 0  # inputs are token ids when set


WORKLOADS = {
    "tiny_lstm": Workload(16, 4096, (5, 3), 1),
    "mlp": Workload(128, 256, (784,), 10),
    "convnet": Workload(128, 48, (28, 28, 1), 10),
    "text_lstm": Workload(32, 32, (80,), 1, vocabulary=20000),
    "transformer": Workload(32, 8, (128,), 10, vocabulary=8000),
    "resnet20": Workload(64, 4, (32, 32, 3), 10),
}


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


def make_model(name: str, **compile_options: object) -> Any:
    import keras
    from keras import layers as L

    w = WORKLOADS[name]
    keras.utils.set_random_seed(0)
    inputs = keras.Input(w.shape, dtype="int32" if w.vocabulary else "float32")
    h = inputs
    if name == "tiny_lstm":
        h = L.LSTM(10)(h)
    elif name == "mlp":
        for units in (512, 256):
            h = L.Dense(units, activation="relu")(h)
    elif name == "convnet":
        for filters in (32, 64):
            h = L.MaxPooling2D()(L.Conv2D(filters, 3, activation="relu")(h))
        h = L.Dropout(0.5)(L.Flatten()(h))
    elif name == "text_lstm":
        h = L.LSTM(128)(L.Embedding(w.vocabulary, 128)(h))
    elif name == "transformer":
        h = L.Embedding(w.vocabulary, 128)(h)
        for _ in range(2):
            attended = L.MultiHeadAttention(4, 32)(h, h)
            h = L.LayerNormalization()(L.Add()([h, attended]))
            mixed = L.Dense(128)(L.Dense(512, activation="gelu")(h))
            h = L.LayerNormalization()(L.Add()([h, mixed]))
        h = L.GlobalAveragePooling1D()(h)
    elif name == "resnet20":

        def conv(t: Any, filters: int, size: int = 3, stride: int = 1) -> Any:
            t = L.Conv2D(filters, size, stride, "same", use_bias=False)(t)
            return L.BatchNormalization()(t)

        h = L.ReLU()(conv(h, 16))
        for filters in (16, 32, 64):
            for block in range(3):
                stride = 2 if block == 0 and filters > 16 else 1
                branch = conv(L.ReLU()(conv(h, filters, stride=stride)), filters)
                skip = conv(h, filters, 1, 2) if stride == 2 else h
                h = L.ReLU()(L.Add()([skip, branch]))
        h = L.GlobalAveragePooling2D()(h)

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
    for name in WORKLOADS:
        make_model(name).save(folder / f"{name}.keras")
        x, y = make_data(name)
        np.savez(folder / f"{name}.npz", x=x, y=y)
