"""Which data and which stored runs a resume accepts."""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from harness import ROOT, assert_close, lockstep, normal
from make_release_files import RUNS, write_arrays
from PIL import Image

RELEASE = ROOT / "tests/train/release"


def change_a_bit(path, offset):
    contents = bytearray(Path(path).read_bytes())
    contents[offset] ^= 1
    Path(path).write_bytes(contents)


def save_model(*shape):
    model = keras.Sequential([keras.Input(shape), keras.layers.Flatten(), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.save("m.keras")


def train(data, epochs, **expected):
    options = ["--model-dir", "run", "--epochs", epochs, "--steps-per-epoch", 1]
    return lockstep("train", "m.keras", "--data", data, *options, **expected)


def test_one_bit_of_a_large_file_counts_but_not_its_place(bucket):
    save_model(8)
    Path("rows").mkdir()
    np.save("rows/x.npy", normal(70_000, 8)), np.save("rows/y.npy", normal(70_000))
    train("rows", 1)
    for name in ("x.npy", "y.npy"):
        bucket.write(f"copy/{name}", Path(f"rows/{name}").read_bytes())
    assert "Resuming" in train(bucket / "copy", 2).stdout
    change_a_bit("rows/x.npy", 100_000)
    bucket.write("copy/x.npy", Path("rows/x.npy").read_bytes())
    for data in ("rows", bucket / "copy"):
        assert "the contents of the data" in train(data, 3, status=1).stderr


def test_an_image_counts_by_its_pixels_and_not_only_its_size():
    def write(path, shade):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (2, 2), (shade, 0, 0)).save(path, compress_level=0)

    save_model(2, 2, 3)
    write("d/a/0.png", 10), write("d/b/0.png", 20)
    train("d", 1)
    shutil.copytree("d", "copy")
    assert "Resuming" in train("copy", 2).stdout
    write("copy/b/0.png", 21)
    assert "the contents of the data" in train("copy", 3, status=1).stderr


@pytest.mark.parametrize("name", RUNS)
def test_a_run_of_the_first_release_resumes(name):
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True)
    write_arrays()
    options = ["--model-dir", name, "--epochs", 4, "--history", "history.json"]
    done = lockstep("train", *RUNS[name].split(), *options)
    assert "Resuming" in done.stdout
    assert done.stderr == ""
    expected = json.loads(Path("unbroken.json").read_text())[name]
    assert_close(json.loads(Path("history.json").read_text())["history"]["loss"], expected)
    assert len(Path(name, "log.csv").read_text().splitlines()) == 5


@pytest.mark.parametrize("model", ["best.keras", "table/model.keras"])
def test_a_model_of_the_first_release_opens_with_its_names(model):
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True)
    Path("new.csv").write_text("kind,width,length\npear,2,1\n")
    in_keras = keras.saving.load_model("rows.keras", compile=False)
    in_keras.load_weights(model)
    probabilities = in_keras(np.array([[1.0, 2.0]]))
    loss = json.loads(lockstep("evaluate", model, "--data", "new.csv", "--json").stdout)["loss"]
    assert_close(loss, -np.log(probabilities[0, 1]))
    lockstep("train", model, "--data", "new.csv", "--output", "far/away.keras")
    assert "Labels: apple, pear, plum" in lockstep("summary", "far/away.keras").stdout
