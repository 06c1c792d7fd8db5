"""The three jobs that docs/program.md opens with, run as they stand there."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from harness import BIN, ROOT, assert_close, lockstep, run
from keras import layers as L
from PIL import Image

BLOCKS = re.findall(r"^```\w+\n(.*?)^```$", (ROOT / "docs/program.md").read_text(), re.M | re.S)


@pytest.fixture(autouse=True)
def own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    keras.utils.set_random_seed(0)


def do_job(number):
    exec(BLOCKS[2 * number], {"keras": keras, "L": L})
    path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    done = run("sh", "-ec", BLOCKS[2 * number + 1], env=os.environ | path)
    return done, pd.read_csv("answers.csv", dtype={"id": str})


def write(path, contents, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(contents, encoding)


def test_a_table():
    random, rows = np.random.default_rng(0), 300
    table = pd.DataFrame({"id": [f"00{i}" for i in range(rows)]})
    table["plan"] = random.choice(["basic", "plus, yearly", "Pró"], rows)
    table["income"] = random.normal(50_000, 9000, rows).round()
    table["churn"] = np.where((table.plan == "basic") | (table.income > 60_000), "left", "stayed")
    table.loc[::20, "income"] = None
    table.to_csv("customers.csv", index=False)
    new = table[:50]
    new[["income", "id", "plan"]].to_csv("new.csv", index=False)

    done, answers = do_job(0)
    assert done.stderr.count("adapted on the training rows") == 2
    assert "no input for these columns of customers.csv: id" in done.stderr
    assert "left" in "".join(ElementTree.parse("confusion.svg").getroot().itertext())
    assert list(answers) == ["id", "churn", "churn=left", "churn=stayed"]
    assert list(answers.id) == list(new.id) and (answers.churn == new.churn).mean() > 0.9
    income = new.income.fillna(table.income.median()).to_numpy("float32")
    inputs = [tf.constant(list(new.plan))[:, None], tf.constant(income)[:, None]]
    assert_close(answers.iloc[:, 2:], keras.saving.load_model("churn-trained.keras")(inputs))

    # As a spreadsheet elsewhere would save it.
    new = new.assign(plan=" " + new.plan.str.normalize("NFD")).rename(columns=str.upper)
    new.to_csv("other.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    lockstep("predict", "churn-trained.keras", "--data", "other.csv", "--output", "other.npy")
    assert_close(np.load("other.npy"), answers.iloc[:, 2:])

    # A run that goes on from its saved model has the vocabulary and the medians already.
    options = ["--data", "customers.csv", "--target", "churn", "--missing-value", "median"]
    lockstep("train", "churn.keras", *options, "--epochs", 2, "--output", "whole.keras")
    lockstep("train", "churn.keras", *options, "--epochs", 1, "--model-dir", "run")
    lockstep("train", "run/model.keras", *options[:2], "--epochs", 2, "--model-dir", "run")
    whole, resumed = (keras.saving.load_model(f) for f in ("whole.keras", "run/model.keras"))
    np.testing.assert_equal(resumed.get_weights(), whole.get_weights())
    assert "the layer" in lockstep("explain", "churn.keras").stdout


def test_texts():
    random, words = np.random.default_rng(0), "the plot and its actors were quite naïve".split()
    for index in range(100):
        mood, word = [("bad", "Awful!"), ("good", "great,")][index % 2]
        write(f"reviews/{mood}/{index}.txt", " ".join([*random.choice(words, 4), word]))
    write("reviews/README", "not a review")
    texts = ["Great\r\nplot\n", "naïve, awful"]
    write("unread/a.txt", texts[0], "utf-8-sig")
    write("unread/b.TXT", texts[1], "utf-16")

    _, answers = do_job(1)
    assert answers[["file", "label"]].values.tolist() == [
        ["unread/a.txt", "good"],
        ["unread/b.TXT", "bad"],
    ]
    expected = keras.saving.load_model("mood-trained.keras")(tf.constant(texts)[:, None])
    assert_close(answers[["label=good"]], expected)

    pd.DataFrame({"review": texts}).to_csv("column.csv", index=False)
    options = ["--data", "column.csv", "--keep", "review", "--output", "answers.csv"]
    lockstep("predict", "mood-trained.keras", *options)
    answers = pd.read_csv("answers.csv")
    assert list(answers.review) == texts
    assert_close(answers[["label=good"]], expected)

    unbuilt = keras.Sequential([L.TextVectorization(), L.Embedding(20, 1), L.GlobalMaxPooling1D()])
    unbuilt.save("unbuilt.keras")
    table = ["--data", "answers.csv", "--features", "review", "--target", "label=good"]
    lockstep("train", "unbuilt.keras", *table, "--loss", "mse", "--optimizer", "sgd")

    write("reviews/bad/old.txt", "naïve", "cp1252")
    error = lockstep("train", "mood.keras", "--data", "reviews", status=1).stderr
    assert "old.txt" in error and "--encoding" in error


def test_photos():
    random = np.random.default_rng(0)
    for channel, name in enumerate(["rose", "fern", "iris"]):
        Path("photos", name).mkdir(parents=True)
        for index in range(12):
            pixels = random.integers(0, 60, (20 + index, 20, 3)) + 190 * np.eye(3)[channel]
            Image.fromarray(pixels.astype("uint8")).save(f"photos/{name}/{index}.jpg")
    Image.new("RGB", (9, 9), (30, 220, 30)).save("one.jpg")
    layers = [keras.Input((8, 8, 3)), L.Rescaling(1 / 64), L.Conv2D(8, 1)]
    base = keras.Sequential(layers, name="base")
    base.save("base.keras")

    _, answers = do_job(2)
    assert answers[["file", "label"]].values.tolist() == [["one.jpg", "fern"]]
    trained = keras.saving.load_model("flowers-trained.keras")
    np.testing.assert_equal(trained.get_layer("base").get_weights(), base.get_weights())
