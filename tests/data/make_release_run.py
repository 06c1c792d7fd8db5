"""Made tests/data/release with the first release's program. Those files must never be made again.

Usage, in an empty folder: make_release_run.py PROGRAM
"""

import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np

# Rows that are sorted by class. Each run was stopped within its first epoch.
OPTIONS = "--batch-size 3 --validation-split 0.25 --epochs 2"
RUNS = {"records": "--data rows.tfrecord", "arrays": "--data rows.npz"}


def write_inputs():
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, "softmax")])
    model.compile("sgd", "categorical_crossentropy", metrics=[keras.metrics.R2Score(name="r2")])
    model.save("model.keras")
    x, y = np.random.default_rng(0).random((16, 2), "float32"), np.eye(2).repeat(8, axis=0)
    np.savez("rows.npz", x=x, y=y)
    with tf.io.TFRecordWriter("rows.tfrecord") as file:
        for row in zip(x, y, strict=True):
            lists = {n: {"float_list": {"value": v}} for n, v in zip("xy", row, strict=True)}
            file.write(tf.train.Example(features={"feature": lists}).SerializeToString())


def main(program):
    write_inputs()
    for name, data in RUNS.items():
        line = f"{data} {OPTIONS} --model-dir whole --history {name}.json --checkpoint-every 2"
        command = [program, "train", "model.keras", *line.split(), "--keep-checkpoints", "9"]
        subprocess.run(command, check=True)
        Path(name, "checkpoints").mkdir(parents=True)
        shutil.copy("whole/checkpoints/step-000000002.ckpt", Path(name, "checkpoints"))
        shutil.rmtree("whole")


if __name__ == "__main__":
    main(sys.argv[1])
