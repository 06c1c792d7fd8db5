"""Made tests/train/release with the first release's program. Those files must never be made again.

Usage, in an empty folder: make_release_files.py PROGRAM
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
from PIL import Image

# Each was stopped after two epochs of four.
RUNS = {
    "table": "rows.keras --data fruit.csv --target kind --batch-size 4 --validation-split 0.25"
    " --early-stopping 9 --restore-best --save-best best.keras",
    "arrays": "rows.keras --data npy --steps-per-epoch 3",
    "pictures": "images.keras --data images --batch-size 2",
}


def write_arrays():
    """So large that the release digested only samples of them, and so not stored."""
    Path("npy").mkdir()
    numbers = np.arange(400_000)
    np.save("npy/x.npy", (numbers % 17 / 16).astype("float32").reshape(-1, 2))
    np.save("npy/y.npy", (numbers[::2] % 3).astype("int32"))


def write_inputs():
    keras.utils.set_random_seed(0)
    for name, shape in [("rows", (2,)), ("images", (2, 2, 3))]:
        layers = [keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
        scale = [keras.layers.Rescaling(1 / 255)] if name == "images" else []
        model = keras.Sequential([keras.Input(shape), *scale, *layers])
        model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
        model.save(f"{name}.keras")
    kinds = ["plum", "apple", "pear"]
    rows = [f"{i % 5 / 2},{i % 3 + i / 8},{kinds[i % 3]}\n" for i in range(12)]
    Path("fruit.csv").write_text("length,width,kind\n" + "".join(rows))
    for i, kind in enumerate(kinds):
        Path("images", kind).mkdir(parents=True)
        Image.new("RGB", (2, 2), (100 * i, 50, 200 - 90 * i)).save(f"images/{kind}/0.png")
    write_arrays()


def main(program):
    write_inputs()
    unbroken = {}
    for name, line in RUNS.items():
        command = [program, "train", *line.split(), "--keep-checkpoints", "1", "--verbose", "0"]
        whole = ["--model-dir", "whole", "--epochs", "4", "--history", "whole/history.json"]
        subprocess.run([*command, *whole], check=True)
        unbroken[name] = json.loads(Path("whole/history.json").read_text())["history"]["loss"]
        shutil.rmtree("whole")
        subprocess.run([*command, "--model-dir", name, "--epochs", "2"], check=True)
    shutil.rmtree("npy")
    Path("unbroken.json").write_text(json.dumps(unbroken) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
