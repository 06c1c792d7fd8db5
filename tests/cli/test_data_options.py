"""Each option is used or refused, and `predict` writes what its file's ending says."""

import csv
import json
from pathlib import Path

import keras
import numpy as np
import pytest
from harness import assert_close, integers, lockstep, normal
from keras import layers as L
from PIL import Image

X, Y, W = normal(9, 2), integers(3, 9), np.arange(9.0)
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = keras.Sequential([keras.Input((2,)), L.Dense(3, "softmax", name="kind")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    model.save("model.keras")
    np.savez("plain.npz", x=X, y=Y)
    rows = "".join(f"{a},{b},{'klm'[y]}\n" for (a, b), y in zip(X, Y, strict=True))
    Path("table.csv").write_text("a,b,y\n" + rows)
    return model


def call(line, status=0):
    command, *options = line.split()
    return lockstep(command, "model.keras", "--data", *options, status=status)


def read_table(path, **options):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **options))


def test_an_option_without_a_use_is_refused():
    np.save("x.npy", X)
    Path("photos/cat").mkdir(parents=True)
    Path("names.json").write_text('["k", "l", "m"]')
    for line in [
        "train plain.npz --separator ;",
        "train plain.npz --missing-value 0",
        "train plain.npz --decimal-mark ,",
        "evaluate plain.npz --header-line 1",
        "evaluate plain.npz --labels names.json",
        "predict plain.npz --output p.npy --encoding latin1",
        "train plain.npz --validation-data plain.npz --validation-target x.npy",
        "train plain.npz --validation-rows last",
        "train table.csv --target y --shuffle-buffer 5",
        "train table.csv --target y --image-size 1,2",
        "train table.csv --target y --raw-dtype int8",
        "predict x.npy --output p.npy --features a",
        "predict x.npy --output p.npy --ignore a",
        "predict plain.npz --output p.csv --keep a",
        "predict table.csv --output p.npy --keep a",
        "train photos --target y",
        "tune photos --sample-weight w",
    ]:
        assert line.split()[-2] in call(line, status=2).stderr, line
    assert '"c"' in call("train table.csv --target y --ignore c", status=1).stderr
    assert "--ignore" in call("train table.csv --target y --features a,b --ignore b", 1).stderr
    call("train plain.npz --validation-data table.csv --target y --output a.keras")


@pytest.mark.parametrize("data", ["odd.npz", "odd"])
def test_every_array_is_used_or_set_aside(model, data):
    arrays = {"x": X, "y": Y, "weights": W, "other": X[::-1]}
    np.savez("odd.npz", **arrays)
    Path("odd").mkdir()
    for name, array in arrays.items():
        np.save(f"odd/{name}.npy", array)
    assert "weights" in call(f"evaluate {data}", status=1).stderr
    assert "no known use: other." in call(f"evaluate {data} --ignore weights", status=1).stderr
    assert "no array named z" in call(f"evaluate {data} --target z", status=1).stderr
    call(f"predict {data} --output p.npy")
    assert_close(np.load("p.npy"), model(X))
    if data == "odd":
        assert "replace" in call("predict odd --features other --output odd/other.npy", 2).stderr
    for options, x, weights in [
        ("--ignore weights,other", X, None),
        ("--sample-weight weights", X, W),
        ("--features other", X[::-1], None),
    ]:
        loss = json.loads(call(f"evaluate {data} {options} --json").stdout)["loss"]
        assert_close(loss, model.evaluate(x, Y, sample_weight=weights, verbose=0), options)


def test_a_table_of_predictions(model):
    call("predict plain.npz --output p.TSV")
    header, *rows = read_table("p.TSV", delimiter="\t")
    assert header == ["label", "label=0", "label=1", "label=2"]
    call("predict plain.npz --output p.npy")
    assert np.array_equal(np.array(rows, "float32")[:, 1:], np.load("p.npy"))

    Path("names.json").write_text(json.dumps(["=1+1", 'a "b", c', "é"]))
    call("predict plain.npz --labels names.json --output p.csv")
    header, *rows = read_table("p.csv")
    assert header == ["label", "label==1+1", 'label=a "b", c', "label=é"]
    likeliest = np.argmax(model(X), axis=1)
    assert [row[0] for row in rows] == [["'=1+1", 'a "b", c', "é"][i] for i in likeliest]
    assert_close([row[1:] for row in rows], model(X))
    assert ".csv" in call("predict plain.npz --output p.json", status=2).stderr
    assert not Path("p.json").exists()


def test_a_table_names_each_image():
    keras.Sequential([keras.Input((2, 2, 1)), L.GlobalMaxPooling2D(name="top")]).save("model.keras")
    Path("photos/more").mkdir(parents=True)
    for name, level in {"b,c.png": 7, "more/a.png": 9}.items():
        Image.new("L", (2, 2), level).save(f"photos/{name}")
    call("predict photos --output p.csv")
    assert read_table("p.csv") == [
        ["file", "top"],
        ["photos/b,c.png", "7"],
        ["photos/more/a.png", "9"],
    ]


def test_the_encoding_reaches_the_reader(model):
    Path("table.csv").write_text(f"ширина,b\n{X[0, 0]},{X[0, 1]}\n", encoding="cp1251")
    line = "predict table.csv --features ширина,b --output p.npy"
    assert "--encoding" in call(line, status=1).stderr
    call(f"{line} --encoding windows-1251")
    assert_close(np.load("p.npy"), model(X[:1]))


def test_a_git_lfs_pointer_is_named():
    for name in ("d.npz", "d.npy", "d.csv", "d.tfrecord", "d", "m.h5"):
        Path(name).write_text(POINTER)
        files = [name, "--data", "plain.npz"] if name == "m.h5" else ["model.keras", "--data", name]
        error = lockstep("predict", *files, "--output", "p.npy", status=1).stderr
        assert name in error and "git lfs pull" in error


def test_a_stateful_model_names_its_batch_size():
    layers = [keras.Input(batch_shape=(3, 2, 1)), L.GRU(2, stateful=True)]
    keras.Sequential(layers).save("model.keras")
    np.savez("steps.npz", x=X[..., None])
    assert "batch size of 3" in call("predict steps.npz --output p.npy", status=1).stderr
    call("predict steps.npz --output p.npy --batch-size 3")
