"""`lockstep tune`, and the command that it prints."""

import json
import xml.etree.ElementTree as ET

import keras
import numpy as np
import pytest
from harness import BIN, LOCAL_MPIRUN, assert_same_variables, lockstep, normal, run, save_data
from keras import layers as L


def write_task(folder, name="model.keras", optimizer="adam"):
    model = keras.Sequential([keras.Input((4,)), L.Dense(16, "tanh"), L.Dense(1)])
    model.compile(optimizer, "mse")
    model.save(folder / name)
    x = normal(4096, 4)
    y = x[:, :1] * x[:, 1:2] + x[:, 2:3] + 0.3 * normal(4096, 1, seed=1)
    save_data(folder / "data.npz", x=x, y=y)
    return model, x, y


def tune(folder, *options, launcher=()):
    command = [BIN / "lockstep", "tune", "model.keras", "--data", "data.npz", "--json", *options]
    return json.loads(run(*launcher, *command, cwd=folder).stdout)


def test_the_printed_command_trains_whatever_the_files_are_called(tmp_path):
    name = "it's $(a) `model` *"
    model, x, y = write_task(tmp_path, f"{name}.keras")
    rows = "\n".join(";".join(map(str, row)) for row in np.hstack([x, y]))
    (tmp_path / "-da ta.csv").write_text(f"a;b;c;d;the y\n{rows}\n")
    before = (tmp_path / f"{name}.keras").read_bytes()
    options = ["--data=-da ta.csv", "--target", "the y", "--separator", ";", "--epochs", 20]
    printed = lockstep("tune", f"{name}.keras", *options, "--replicas", 3, cwd=tmp_path).stdout
    assert (tmp_path / f"{name}.keras").read_bytes() == before
    assert "for each of 3 replicas" in printed

    run("sh", "-c", printed.splitlines()[-1], cwd=tmp_path)
    trained = keras.saving.load_model(tmp_path / f"{name}-trained.keras")
    assert trained.evaluate(x, y, 4096, verbose=0) < model.evaluate(x, y, 4096, verbose=0) / 4
    titles = "".join(ET.parse(tmp_path / f"{name}-tuning.svg").getroot().itertext())
    assert "Loss in the range test" in titles


def test_every_placement_measures_the_same_training(tmp_path):
    write_task(tmp_path)
    options = ["--batch-sizes", 48, "--trial-steps", 40, "--plot", ""]
    expected = tune(tmp_path, *options)
    assert expected["plot"] is None and not list(tmp_path.glob("*.svg"))
    assert expected["warmup_steps"] > 0 and expected["initial_noise_scale"] > 0
    for found in (
        tune(tmp_path, *options, "--replicas", 3),
        tune(tmp_path, *options, "--device", "xla-cpu", "--replicas", 2),
        tune(tmp_path, *options, launcher=[*LOCAL_MPIRUN, "-n", 2]),
    ):
        for key in ("batch_size", "learning_rate", "warmup_steps", "initial_noise_scale"):
            assert found[key] == pytest.approx(expected[key], rel=1e-3)


def test_hosts_choose_a_batch_that_they_can_share(tmp_path):
    write_task(tmp_path)
    found = tune(tmp_path, "--trial-steps", 10, launcher=[*LOCAL_MPIRUN, "-n", 3])
    assert [speed["batch_size"] for speed in found["speeds"]][:1] == [24]
    assert found["batch_size"] % 24 == 0


@pytest.mark.parametrize("steps_before", [0, 3])
def test_a_warm_up_is_that_of_keras_with_the_rate_set_by_hand(tmp_path, steps_before):
    model, x, y = write_task(tmp_path)
    for _ in range(steps_before):
        model.train_on_batch(x[:8], y[:8])
    model.save(tmp_path / "model.keras")
    command = ["train", "model.keras", "--data", "data.npz", "--no-shuffle", "--model-dir", "run"]
    command += ["--learning-rate", 0.02, "--warmup-steps", 5, "--steps-per-epoch", 3]
    lockstep(*command, "--epochs", 1, cwd=tmp_path)
    assert "warning" not in lockstep(*command, "--epochs", 3, cwd=tmp_path).stderr

    for step in range(9):
        model.optimizer.learning_rate = 0.02 * min((step + 1) / 5, 1)
        model.train_on_batch(x[32 * step : 32 * step + 32], y[32 * step : 32 * step + 32])
    trained = keras.saving.load_model(tmp_path / "run/model.keras")
    assert float(trained.optimizer.learning_rate) == pytest.approx(0.02)
    # A schedule has no variable for the rate.
    del model.optimizer._variables[1]
    assert_same_variables(trained, model)


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--batch-sizes", "8,0"], 2, "--batch-sizes"),
        (["--trial-steps", 2], 2, "--trial-steps"),
        (["--max-memory", "1KiB"], 1, "but the limit is 1024"),
        (["--plot", "data.npz/plot.svg"], 1, "data.npz"),
    ],
)
def test_bad_options(tmp_path, options, status, words):
    write_task(tmp_path)
    command = ["tune", "model.keras", "--data", "data.npz", *options]
    assert words in lockstep(*command, status=status, cwd=tmp_path).stderr
