"""Models pass through memory one array at a time, and may lie in several files."""

import json
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
from harness import BIN, assert_close, assert_same_variables, normal, run, train
from harness import lockstep as program
from small_model import X, Y, classifier

import lockstep

MIB = 1 << 20


def test_an_unzipped_folder_trains_like_its_zip(tmp_path):
    model = classifier()
    model.fit(X, Y, verbose=0)
    model.save("folder", zipped=False)
    np.savez("d.npz", x=X, y=Y)
    _, trained = train(tmp_path, "folder/", "d.npz")
    other = lockstep.from_keras(classifier())
    other.load_weights("folder")
    np.testing.assert_equal(other.get_weights(), model.get_weights())
    model.fit(X, Y, verbose=0)
    assert_same_variables(keras.saving.load_model(trained), model)
    Path("folder/model.weights.h5").unlink()
    assert "model.weights.h5: No such file" in program("summary", "folder", status=1).stderr


def test_a_deflated_archive_is_read():
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(100_000)])
    model.save("m.keras")
    with zipfile.ZipFile("m.keras") as plain, zipfile.ZipFile("small.keras", "w", 8) as deflated:
        for name in plain.namelist():
            deflated.writestr(name, plain.read(name))
    np.testing.assert_equal(lockstep.load_model("small.keras").get_weights(), model.get_weights())


def test_sharded_weights_are_read_whole_or_not_at_all():
    model, ours = classifier(), lockstep.from_keras(classifier())
    model.layers[0].bias.assign(normal(8))
    Path("w").mkdir()
    model.save_weights("w/m.weights.json", max_shard_size=140 / 2**30)
    index = json.loads(Path("w/m.weights.json").read_text())
    assert any(isinstance(shards, list) for shards in index["weight_map"].values())
    Path("w/outside.weights.json").write_text(json.dumps({"weight_map": {"/": "../a.weights.h5"}}))
    with pytest.raises(lockstep.Error, match="beside it"):
        ours.load_weights("w/outside.weights.json")
    before, last = ours.get_weights(), max(Path("w").glob("*.h5"))
    last.rename("aside")
    with pytest.raises(lockstep.Error, match=last.name):
        ours.load_weights("w/m.weights.json")
    np.testing.assert_equal(ours.get_weights(), before)
    Path("aside").rename(last)
    ours.load_weights("w/m.weights.json")
    np.testing.assert_equal(ours.get_weights(), model.get_weights())


def limited(room, *arguments, status=0):
    """Runs the program with so much memory that it can write to. Mapped files don't count."""
    words = ["prlimit", f"--data={room}", BIN / "lockstep", *arguments, "--threads", 1]
    return run(*words, status=status)


def test_saving_and_resuming_need_no_second_copy_of_a_model():
    """The weights take 128 MiB, in arrays of 16 MiB. Only the last layer trains."""
    frozen = [keras.layers.Dense(2048, trainable=False) for _ in range(8)]
    model = keras.Sequential([keras.Input((2048,)), *frozen, keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(1e-4), "mse")
    model.save("m.keras")
    x = normal(2, 2048)
    np.savez("d.npz", x=x, y=normal(2))
    options = ["--data", "d.npz", "--model-dir", "run"]
    limited(230 * MIB, "train", "m.keras", *options, "--output", "a.h5")
    done = limited(230 * MIB, "train", "a.h5", *options, "--epochs", 2)
    assert "Resuming from step 1," in done.stdout
    model.fit(x, normal(2), epochs=2, verbose=0)
    assert_close(keras.saving.load_model("run/model.keras")(x), model(x))
    error = limited(100 * MIB, "evaluate", "m.keras", "--data", "d.npz", status=1).stderr
    assert '"kernel": out of memory: float32 values of shape (2048, 2048) need 16.0 MiB' in error
