"""The program's summaries as their real readers see them, and its stopping beside Keras's."""

import csv
import os
import pty
import re
import subprocess
import termios
from xml.etree import ElementTree

import keras
import numpy as np
import pytest
from harness import BIN, assert_close, assert_same_variables, lockstep, normal, save_data, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

X, Y = normal(12, 4), normal(12, 1, seed=1)
AWKWARD = '=<b>&"é",\x01'


def saved_model(folder, metrics):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    rate = keras.optimizers.schedules.ExponentialDecay(0.05, 1, 0.95)
    model.compile(keras.optimizers.SGD(rate), "mse", metrics=metrics)
    model.save(folder / "model.keras")
    save_data(folder / "data.npz", x=X, y=Y)
    return model


def scalars(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {
        tag: {event.step: event.value for event in events.Scalars(tag)}
        for tag in events.Tags()["scalars"]
    }


@pytest.fixture
def run(tmp_path):
    """Four epochs in two runs. Gives the folder, and the history of both."""
    saved_model(tmp_path, [keras.metrics.MeanAbsoluteError(name=AWKWARD)])
    folder = tmp_path / "run"
    options = ["--model-dir", folder, "--validation-split", 0.25, "--validation-freq", 2]
    model = tmp_path / "model.keras"
    for first in (0, 2):
        epochs = ["--initial-epoch", first, "--epochs", first + 2]
        result, model = train(tmp_path, model, tmp_path / "data.npz", *options, *epochs)
    return folder, result["history"]


def test_tensorboard_reads_the_summaries(run):
    folder, history = run
    runs = {"": scalars(folder / "train"), "val_": scalars(folder / "validation")}
    rates = runs[""].pop("epoch_learning_rate")
    assert rates == pytest.approx({epoch: 0.05 * 0.95 ** (epoch + 1) for epoch in range(4)})
    assert {
        prefix + tag.removeprefix("epoch_"): [values.get(epoch) for epoch in range(4)]
        for prefix, tags in runs.items()
        for tag, values in tags.items()
    } == history


def test_the_csv_log_agrees_with_the_history(run):
    folder, history = run
    with open(folder / "log.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    columns = {
        heading: [None if row[heading] == "NA" else float(row[heading]) for row in rows]
        for heading in rows[0]
    }
    history["'" + AWKWARD] = history.pop(AWKWARD)
    assert columns == {"epoch": [0, 1, 2, 3], **history}


def test_the_svg_puts_each_value_at_its_height(run):
    folder, history = run
    charts = ElementTree.parse(folder / "curves.svg").findall("{*}svg")
    assert [chart.find("{*}text").text for chart in charts] == ["loss", AWKWARD[:-1] + "\ufffd"]
    labels = [float(text.text) for text in charts[0].findall("{*}text[@text-anchor='end']")]
    lines = [
        float(path.get("d").split()[1].split("H")[0])
        for path in charts[0].findall("{*}path[@stroke='#e2e2e2']")
    ]
    per_pixel = (labels[-1] - labels[0]) / (lines[-1] - lines[0])
    drawn = [
        labels[0] + (float(dot.get("cy")) - lines[0]) * per_pixel
        for dot in charts[0].findall("{*}circle")
    ]
    expected = history["loss"] + history["val_loss"][1::2]
    assert drawn == pytest.approx(expected, abs=abs(per_pixel))


def test_the_curves_mark_the_best_epoch(tmp_path):
    saved_model(tmp_path, ["mae"])
    for name, pick in [("min", np.argmin), ("max", np.argmax)]:
        options = ["--model-dir", name, "--epochs", 3, "--monitor", "mae", "--monitor-mode", name]
        result, _ = train(tmp_path, "model.keras", "data.npz", *options)
        best = pick(result["history"]["mae"]) + 1
        assert (tmp_path / name / "curves.svg").read_text().count(f"best epoch: {best}<") == 2


def test_the_progress_bar_cuts_no_word(tmp_path):
    saved_model(tmp_path, ["mean_absolute_percentage_error"])
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    line = [BIN / "lockstep", "train", "model.keras", "--data", "data.npz", "--no-save"]
    options = ["--batch-size", "1", "--steps-per-execution", "1"]
    subprocess.run([*line, *options], stdout=theirs, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    passing = [line.rstrip() for line in re.findall(r"([^\r\n]+)\r(?!\n)", shown) if "loss" in line]
    assert passing and all(len(line) < 80 and re.search(r": [\d.e+-]+$", line) for line in passing)


def test_early_stopping_and_the_best_model_match_keras(tmp_path):
    model = saved_model(tmp_path, ["mae"])
    # Validation targets that training first nears and then passes.
    targets = (model.predict(X, verbose=0) + Y) / 2
    validation = save_data(tmp_path / "validation.npz", x=X, y=targets)
    expected = model.fit(
        X,
        Y,
        epochs=30,
        shuffle=False,
        validation_data=(X, targets),
        verbose=0,
        callbacks=[
            keras.callbacks.EarlyStopping(
                "val_mae", 0.01, 2, mode="min", restore_best_weights=True
            ),
            keras.callbacks.ModelCheckpoint(
                tmp_path / "theirs.keras", "val_mae", 0, True, mode="min"
            ),
        ],
    ).history
    assert 3 < len(expected["loss"]) < 30

    options = ["--epochs", 30, "--validation-data", validation, "--monitor", "val_mae"]
    options += ["--early-stopping", 2, "--min-delta", 0.01, "--restore-best"]
    options += ["--save-best", tmp_path / "ours.keras"]
    result, trained = train(tmp_path, tmp_path / "model.keras", tmp_path / "data.npz", *options)
    assert_close(result["history"]["val_mae"], expected["val_mae"])
    assert_same_variables(keras.saving.load_model(trained), model)
    assert_same_variables(
        *(keras.saving.load_model(tmp_path / name) for name in ("ours.keras", "theirs.keras"))
    )


def test_mistakes_in_the_flags(tmp_path):
    saved_model(tmp_path, [])
    command = ["train", tmp_path / "model.keras", "--data", tmp_path / "data.npz"]
    for options, status, message in [
        (["--early-stopping", -1], 2, "at least 0"),
        (["--restore-best", "--monitor", "val_loss"], 1, "the logs hold only: loss"),
        (["--save-best", tmp_path / "data.npz" / "best.keras"], 1, "cannot write"),
    ]:
        done = lockstep(*command, *options, status=status)
        assert message in done.stderr
        assert "Epoch" not in done.stdout
