"""Tables with gaps and ids, and what `predict` and `evaluate` say of their rows."""

import csv
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import keras
import numpy as np
import pandas as pd
import pytest
from harness import assert_close, integers, lockstep, normal
from keras import layers as L

X = normal(30, 2)


def saved(units, activation, loss):
    model = keras.Sequential([keras.Input((2,)), L.Dense(units, activation)])
    model.compile(keras.optimizers.SGD(0.0), loss)
    model.save("model.keras")
    return model


def call(line, status=0):
    return lockstep(*line.split(), status=status)


@pytest.mark.parametrize("way", ["mean", "median", "-2"])
def test_what_stands_in_for_missing_values_is_saved(way):
    model = saved(1, None, "mse")
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": 0})
    table.loc[::4, "a"] = None
    table.to_csv("train.csv", index=False)
    call(f"train model.keras --data train.csv --target y --missing-value={way} --output out.keras")
    fills = [-2, -2] if way == "-2" else list(table[["a", "b"]].agg(way))
    assert f"Missing values: a={fills[0]:.4g}"[:-1] in call("summary out.keras").stdout
    Path("new.csv").write_text("b,a\nNA,\n5,7\n")
    for options, first in [
        ("", fills),
        ("--missing-value mean", fills),
        ("--missing-value 1", [1, 1]),
    ]:
        call(f"predict out.keras --data new.csv --output p.npy {options}")
        assert_close(np.load("p.npy"), model(np.array([first, [7, 5]])), options)
    assert "mean or median" in call("evaluate out.keras --data new.csv --missing-value x", 2).stderr


@pytest.mark.parametrize("way", ["mean", "median"])
@pytest.mark.parametrize("rows", ["last", "random"])
def test_held_out_rows_have_no_say_in_what_stands_in(way, rows):
    model = saved(1, None, "mae")
    model.set_weights([np.zeros((2, 1)), np.zeros(1)])
    model.save("model.keras")
    # Each row's target is one bit, so the validation loss tells which rows were held out.
    table = pd.DataFrame({"a": X[:16, 0], "b": X[:16, 1], "y": 2 ** np.arange(16)})
    table.loc[::3, "a"] = None
    table.to_csv("train.csv", index=False)
    split = f"--validation-split 0.25 --validation-rows {rows} --history history.json"
    data = f"--data train.csv --target y --missing-value {way}"
    call(f"train model.keras {data} {split} --output out.keras")
    (loss,) = json.loads(Path("history.json").read_text())["history"]["val_loss"]
    training = table[table.y & round(4 * loss) == 0]
    assert len(training) == 12 and (list(training.index) == list(range(12))) == (rows == "last")
    saved_fills = re.findall(r"\b[ab]=([-\d.e]+)", call("summary out.keras").stdout)
    assert list(map(float, saved_fills)) == pytest.approx(list(training[["a", "b"]].agg(way)), 1e-3)


def test_an_id_is_not_silently_a_feature():
    saved(1, None, "mse")
    pd.DataFrame({"user_id": range(30), "a": X[:, 0], "y": 0}).to_csv("d.csv", index=False)
    line = "train model.keras --data d.csv --target y --no-save"
    assert '"user_id" of d.csv looks like an id' in call(line).stderr
    assert call(f"{line} --features user_id,a").stderr == ""


@pytest.mark.parametrize("from_logits", [False, True])
def test_kept_columns_stay_as_typed_and_never_become_formulas(from_logits):
    loss = keras.losses.BinaryCrossentropy(from_logits)
    model = saved(1, None if from_logits else "sigmoid", loss)
    names = ["007", "1.50", "-3", ' a "b",\nc ', "", "=1+1", " @x", "-2+3", "+49 30"]
    table = pd.DataFrame({"name": names, "a": X[:9, 0], "b": X[:9, 1], "y": 1})
    table.to_csv("d.csv", index=False)
    call("predict model.keras --data d.csv --target y --keep name,y --output p.csv")
    with open("p.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["name", "y", "predicted y", "y=0", "y=1"]
    assert [row[0] for row in rows] == names[:5] + ["'" + name for name in names[5:]]
    second = np.asarray(model(X[:9]))[:, 0]
    scores = np.stack([-second if from_logits else 1 - second, second], 1)
    assert_close([row[3:] for row in rows], scores)
    assert [int(row[2]) for row in rows] == list(scores.argmax(1))


@pytest.mark.parametrize(
    "units, activation, loss",
    [
        (3, "softmax", "sparse_categorical_crossentropy"),
        (3, "softmax", "categorical_crossentropy"),
        (1, None, keras.losses.BinaryCrossentropy(from_logits=True)),
    ],
)
def test_evaluate_counts_each_class(units, activation, loss):
    scores = np.asarray(saved(units, activation, loss)(X))
    labels = ["<a>", "b & c", "d"][: max(units, 2)]
    y, answers = integers(len(labels), 30), scores.argmax(1) if units > 1 else scores[:, 0] > 0
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": np.take(labels, y)}).to_csv("d.csv", index=False)
    line = "evaluate model.keras --data d.csv --target y --batch-size 8"
    printed = call(line).stdout
    assert (
        call(f"{line} --replicas 3 --report r.svg").stdout.split("\n")[1:]
        == printed.split("\n")[1:]
    )
    chart = ElementTree.parse("r.svg").getroot()
    counts = [int(text.text) for text in chart.findall("{*}text") if text.text.isdigit()]
    classes = range(len(labels))
    assert counts == [np.sum((y == i) & (answers == j)) for i in classes for j in classes]
    for i, label in enumerate(labels):
        row = re.search(rf"^ *(\S+) +(\S+) +(\d+)  {label}$", printed, re.M).groups()
        expected = np.mean(y[answers == i] == i), np.mean(answers[y == i] == i), np.sum(y == i)
        np.testing.assert_allclose(np.array(row, float), expected, atol=1e-4)


def test_a_report_needs_classes_and_a_path_of_its_own():
    saved(1, None, "mse")
    np.savez("d.npz", x=X, y=X[:, 0])
    assert "precision" not in call("evaluate model.keras --data d.npz").stdout
    assert "classes" in call("evaluate model.keras --data d.npz --report r.svg", 2).stderr
    assert ".svg" in call("evaluate model.keras --data d.npz --report d.npz", 2).stderr
