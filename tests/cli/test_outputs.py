"""What the program writes never costs the user another file, nor the result of training."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
from harness import assert_close, lockstep
from small_model import X, Y, classifier

TRAIN = ["train", "m.keras", "--data", "d.npz"]


@pytest.fixture(autouse=True)
def files(own_working_folder):
    classifier().save("m.keras")
    np.savez("d.npz", x=X, y=Y)


def all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(words, *needles, status=2):
    before = all_files()
    error = lockstep(*words, status=status).stderr
    assert all(needle in error for needle in needles), error
    assert all_files() == before


def test_no_output_replaces_an_input_or_another_output():
    Path("rows").mkdir()
    np.save("rows/x.npy", X), np.save("rows/y.npy", Y)
    Path("link.npy").symlink_to("rows/y.npy")
    Path("here").symlink_to(".")
    os.link("d.npz", "hard.npz")
    shutil.copy("m.keras", "m1.keras")
    for line, needle in [
        ("predict m.keras --data d.npz --output absent/../here/d.npz", "--data d.npz"),
        ("predict m.keras --data d.npz --output hard.npz", "--data d.npz"),
        ("predict m.keras --data rows --output link.npy", "rows/y.npy"),
        ("evaluate m.keras --data d.npz --profile m.keras", "MODEL"),
        ("train m.keras --data d.npz --history here/m.keras", "MODEL"),
        ("train m.keras --data d.npz --save-best ./m.keras", "MODEL"),
        ("train m1.keras --data d.npz --save-best m{epoch}.keras", "MODEL"),
        ("train m.keras --data rows/x.npy --target rows/y.npy --history link.npy", "--target"),
        ("train m.keras --data d.npz --validation-data rows --history rows/x.npy", "rows/x.npy"),
        ("train m.keras --data d.npz --output a.keras --save-best here/a.keras", "--output"),
        ("train m.keras --data d.npz --model-dir run --history run//log.csv", "log"),
        ("tune m.keras --data d.npz --plot d.npz", "--data"),
    ]:
        assert_refused(line.split(), "would replace", needle)
    for _ in range(2):
        lockstep("predict", "m.keras", "--data", "rows", "--output", "rows/p.npy")


def test_a_model_may_be_trained_in_place_and_resumed():
    for epochs in (1, 2, 3):
        lockstep(*TRAIN, "--output", "./m.keras", "--model-dir", "run", "--epochs", epochs)
    assert keras.saving.load_model("m.keras").optimizer.iterations == 3


@pytest.mark.parametrize("name", ["log.csv", "curves.svg", "model.keras", "trace.json"])
def test_a_run_folder_keeps_the_files_of_others(name):
    command = [*TRAIN, "--model-dir", "run", "--profile"]
    Path("run").mkdir()
    shutil.copy("m.keras", f"run/{name}")
    assert_refused(command, f"run/{name}")
    Path(f"run/{name}").unlink()
    lockstep(*command)
    shutil.rmtree("run/checkpoints")
    lockstep(*command)
    shutil.copy("m.keras", f"run/{name}")
    assert_refused([*command, "--epochs", 2], f"run/{name}")


def test_without_an_output_the_model_gets_a_free_name():
    Path("m-trained.keras").write_text("mine")
    assert lockstep(*TRAIN).stdout.endswith("Saved m-trained-2.keras\n")
    assert "m-trained-3.keras" in lockstep(*TRAIN, "--verbose", 0, "--epochs", 2).stderr
    assert Path("m-trained.keras").read_text() == "mine"
    assert keras.saving.load_model("m-trained-3.keras").optimizer.iterations == 2
    before = all_files()
    lockstep(*TRAIN, "--no-save")
    assert all_files() == before
    lockstep(*TRAIN, "--no-save", "--model-dir", "run")
    assert not list(Path("run").glob("*.keras"))


def test_a_run_resumes_only_from_weights_that_it_began_with_or_produced():
    options = ["--data", "d.npz", "--model-dir", "run", "--save-best", "best.keras"]
    lockstep("train", "m.keras", *options, "--epochs", 2)
    shutil.copy("best.keras", "early.keras")
    keras.saving.load_model("run/model.keras").save("through_keras.keras")
    for epochs, model in enumerate(["run/model.keras", "early.keras", "through_keras.keras"], 3):
        assert "Resuming" in lockstep("train", model, *options, "--epochs", epochs).stdout
    other = keras.saving.load_model("m.keras")
    other.layers[-1].bias.assign([0, 0, 1e-6])
    other.save("m.keras")
    assert_refused(["train", "m.keras", *options, "--epochs", 9], "weights of m.keras", status=1)


@pytest.mark.parametrize("ending", [".keras", ".h5"])
def test_names_travel_inside_the_model(ending):
    def write_table(path, order):
        rows = [["a", "b", "c", "d", "kind"]]
        rows += [[*map(str, x), ["émeu", "fox", "gnu"][y]] for x, y in zip(X, Y, strict=True)]
        Path(path).write_text("".join(",".join(row[i] for i in order) + "\n" for row in rows))

    write_table("d.csv", range(5))
    write_table("mixed.csv", [4, 2, 0, 3, 1])
    outputs = ["--output", f"out{ending}", "--save-best", f"best{ending}"]
    lockstep("train", "m.keras", "--data", "d.csv", "--target", "kind", *outputs)
    assert not list(Path().glob("*labels.json"))
    Path("far").mkdir()
    stale = {"labels": ["gnu", "fox", "émeu"], "features": [], "targets": []}
    Path("far/labels.json").write_text(json.dumps(stale))
    for name in ("out", "best"):
        moved = shutil.move(name + ending, f"far/model{ending}")
        predictions = keras.saving.load_model(moved, compile=False).predict(X, verbose=0)
        lockstep("predict", moved, "--data", "mixed.csv", "--output", "p.npy")
        assert_close(np.load("p.npy"), predictions)
        assert "Labels: fox, gnu, émeu" in lockstep("summary", moved).stdout
    if ending == ".keras":
        notes = json.loads(zipfile.ZipFile(moved).read("metadata.json"))["lockstep_notes"]
        assert notes["names"]["targets"] == ["kind"]
