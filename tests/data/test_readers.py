"""The program on each format of data, beside what TensorFlow, Keras and NumPy read."""

import gzip
import json
import shutil
import struct
import sys
import zlib
from pathlib import Path

import keras
import numpy as np
import pytest
from harness import (
    BIN,
    LOCAL_MPIRUN,
    assert_close,
    assert_same_variables,
    integers,
    lockstep,
    normal,
    run,
    save_data,
)
from keras import layers as L
from make_release_run import OPTIONS, RUNS


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tensorflow")
    run(sys.executable, Path(__file__).with_name("make_tensorflow_files.py"), folder)
    return folder


@pytest.fixture(scope="module")
def expected(files):
    return dict(np.load(files / "expected.npz"))


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_back(shape, data, *options, **checks):
    """What the program feeds a model whose rows have this shape, or else what it printed."""
    keras.Sequential([keras.Input(shape), L.Identity()]).save("same.keras")
    done = lockstep(
        "predict", "same.keras", "--data", data, "--output", "out.npy", *options, **checks
    )
    return done.stderr if done.returncode else np.load("out.npy")


def classifier(shape, classes=3, loss="sparse_categorical_crossentropy"):
    layers = [keras.Input(shape), L.Flatten(), L.Rescaling(0.01), L.Dense(classes, "softmax")]
    model = keras.Sequential(layers)
    model.compile("sgd", loss, metrics=["accuracy"])
    model.save("model.keras")
    return model


def history(data, *options):
    options = ["--epochs", 2, "--batch-size", 4, "--history", "h.json", *options]
    lockstep("train", "model.keras", "--data", data, *options)
    return json.loads(Path("h.json").read_text())["history"]


def scores(model, data, *options):
    return json.loads(lockstep("evaluate", model, "--data", data, "--json", *options).stdout)


def write_csv(path, header, rows):
    Path(path).write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_tfrecords_read_back_equal(files, expected, compression):
    pattern = files / f"records{compression}-*"
    assert np.array_equal(read_back((2, 3), pattern), expected["x"])
    for name in ("wide", "raw", "tensor", "picture"):
        actual = read_back((2, 3), pattern, "--features", name)
        assert np.array_equal(actual, expected[name].astype("float32")), name


def test_tfrecords_of_several_lengths_are_padded(files):
    actual = read_back((None,), files / "records-*", "--features", "tokens")
    assert actual[:3].tolist() == [[1, 0, 0, 0], [1, 2, 0, 0], [1, 2, 3, 0]]


def test_tfrecords_train_as_arrays_do(files, expected):
    classifier((2, 3), loss="categorical_crossentropy")
    x, y, weights = (expected[name] for name in ("x", "y", "sample_weight"))
    save_data("data.npz", x=x, y=np.eye(3)[y], sample_weight=weights)
    options = ["--no-shuffle", "--validation-split", 0.3, "--steps-per-epoch", 7]
    assert history(files / "recordsGZIP-*", *options) == history("data.npz", *options)
    still = ["--learning-rate", 0]
    assert history(files / "records-*") == history("data.npz")
    streamed = history(files / "records-*", "--shuffle-buffer", 5, *still)
    assert_close(streamed["loss"], history("data.npz", *still)["loss"])
    assert history(files / "records-*") != history(files / "records-*", "--seed", 1)


def test_rows_sorted_by_class_train_and_split_alike_in_each_format(files, expected):
    model = classifier((2, 3))
    order = np.argsort(expected["y"])
    save_data("data.npz", x=expected["x"][order], y=expected["y"][order])
    for options in ([], ["--validation-split", 0.25]):
        assert history(files / "sorted-*", *options) == history("data.npz", *options)
    # This model always answers with the last class.
    model.set_weights([np.zeros((6, 3)), np.array([0, 0, 1])])
    model.save("model.keras")
    still = [files / "sorted-*", "--validation-split", 0.25, "--learning-rate", 0]
    assert history(*still)["val_accuracy"][0] < 1
    assert history(*still, "--validation-rows", "last")["val_accuracy"][0] == 1


@pytest.mark.parametrize("name", RUNS)
def test_a_run_of_the_first_release_keeps_its_order_of_rows_and_its_r2(name):
    shutil.copytree(Path(__file__).with_name("release"), ".", dirs_exist_ok=True)
    line = f"{RUNS[name]} {OPTIONS} --model-dir {name} --history h.json"
    assert "Resuming from step 2" in lockstep("train", "model.keras", *line.split()).stdout
    ours, theirs = (json.loads(Path(f"{n}.json").read_text())["history"] for n in ("h", name))
    for key in ("loss", "val_loss", "r2"):
        assert_close(ours[key], theirs[key], key)


def test_every_zlib_level_and_window_is_read(files, expected):
    for level in (0, 1, 5, 9):
        assert np.array_equal(read_back((2, 3), files / f"zlib{level}"), expected["x"])
    # These two letters are a zlib header too.
    write_csv("table", ["x^2", "b"], [[1, 2]])
    assert read_back((2,), "table").tolist() == [[1, 2]]


def test_raw_bytes_need_their_dtype(files, expected):
    assert "--raw-dtype x=" in read_back((2, 3), files / "bytes", status=1)
    assert np.array_equal(
        read_back((2, 3), files / "bytes", "--raw-dtype", "float32"), expected["x"]
    )
    assert "z=int8" in read_back((2, 3), files / "bytes", "--raw-dtype", "z=int8", status=2)
    classifier((2, 3))
    wanted = scores("model.keras", save_data("data.npz", x=expected["x"], y=expected["y"]))
    assert scores("model.keras", files / "bytes", "--raw-dtype", "y=int16,float32") == wanted


def test_a_serialized_tensor_keeps_its_shape(files, expected):
    data = files / "records-*", "--features", "tensor"
    assert_close(read_back((None, None), *data), expected["tensor"])
    assert_close(read_back((None, None, 1), *data), expected["tensor"][..., None])
    for shape in [(3, 2), (None, 2)]:
        assert "a tensor of shape (2, 3)" in read_back(shape, *data, status=1)


def test_tfrecord_features_go_to_the_inputs_of_their_names(files, expected):
    inputs = [keras.Input((6,), name="raw"), keras.Input((6,), name="x")]
    keras.Model(inputs, L.Subtract()(inputs)).save("two.keras")
    lockstep("predict", "two.keras", "--data", files / "records-*", "--output", "out.npy")
    assert_close(np.load("out.npy"), (expected["raw"] - expected["x"]).reshape(-1, 6))
    error = read_back((5,), files / "records-*", status=1)
    assert 'records-1: record 1: feature "x": it has 6 values' in error


@pytest.mark.parametrize(("mode", "channels"), [("rgb", 3), ("grayscale", 1), ("rgba", 4)])
def test_images_are_read_as_keras_reads_them(files, expected, mode, channels):
    assert_close(read_back((10, 12, channels), files / mode), expected[mode])


def test_images_are_known_by_their_content(files, expected):
    shutil.copytree(files / "others", "all")
    Path("all/notes.txt").write_text("BMW and other cars, by colour")
    Path("all/8.jpg").write_bytes(Path("all/7.png").read_bytes()[:-2])
    wanted = [*expected["others"], expected["others"][7]]
    assert_close(read_back((10, 12, 3), "all"), wanted)
    assert_close(read_back((10, 12, 3), "./all/2"), wanted[2:3])
    assert_close(read_back((10, 12, 3), "all/[15].jpg"), [wanted[1], wanted[5]])
    grey = read_back((10, 12, 1), "all/[0-6]*")[..., 0]
    assert np.abs(grey - expected["others"][:7] @ [0.299, 0.587, 0.114]).max() < 0.51


def test_what_is_wrong_with_images_shows_before_the_first_step(files):
    classifier((10, 12, 3), 5)
    png = (files / "rgb/dog/rgb.png").read_bytes()

    def refusal(data):
        options = ["--data", data, "--batch-size", 1, "--no-shuffle", "--steps-per-epoch", 1]
        return lockstep("train", "model.keras", *options, status=1).stderr

    for index, (name, content, cause) in enumerate(
        [
            ("dog/z.png", png[:-200], "dog/z.png: it is a damaged PNG"),
            ("dog/scan", b"II*\0" + bytes(50), "dog/scan: it is no JPEG"),
            ("dog/z.HEIC", b"", "dog/z.HEIC: it is no JPEG"),
            ("elk/notes.txt", b"to do", 'the class "elk" has no images'),
        ]
    ):
        folder = Path(shutil.copytree(files / "rgb", str(index)))
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
        assert cause in refusal(folder)
    for part in ("train", "val"):
        shutil.copytree(files / "rgb", f"both/{part}")
    assert "parts of a data set" in refusal("both")
    assert "folder of images for each class" in refusal(files / "rgb/ant/colour.jpg")
    assert 'record 31: feature "image": it is a damaged PNG' in refusal(files / "damaged")


def test_folders_that_spell_one_name_are_one_class(files):
    classifier((10, 12, 3), 2)
    for folder, names in [
        ("mixed", ["e\u0301", "\u00e9", "f"]),
        ("clean", ["\u00e9/a", "\u00e9/b", "f"]),
    ]:
        for name, source in zip(names, ["ant", "bee", "cat"], strict=True):
            shutil.copytree(files / "rgb" / source, Path(folder, name))
    assert_close(*(scores("model.keras", folder)["loss"] for folder in ("mixed", "clean")))


def test_image_classes_keep_their_numbers(files, expected):
    classifier((10, 12, 3), 4)
    x, y = expected["rgb"], expected["rgb_labels"]
    ours = history(files / "rgb", "--output", "out/trained.keras")
    assert_close(ours["loss"], history(save_data("data.npz", x=x, y=y))["loss"])
    assert "Labels: ant, bee, cat, dog\n" in lockstep("summary", "out/trained.keras").stdout

    shutil.copytree(files / "rgb/dog", "some/dog")
    dogs = keras.saving.load_model("out/trained.keras").evaluate(x[y == 3], y[y == 3], verbose=0)
    assert_close(scores("out/trained.keras", "some")["loss"], dogs[0])
    assert "--labels" in lockstep("evaluate", "model.keras", "--data", "some", status=1).stderr


def test_a_split_of_images_is_not_the_last_class(files):
    model = classifier((10, 12, 3), 4)
    model.set_weights([np.zeros((360, 4)), np.array([0, 0, 0, 1])])
    model.save("model.keras")
    logs = history(files / "rgb", "--validation-split", 0.28, "--learning-rate", 0)
    assert logs["val_accuracy"][0] == logs["val_accuracy"][1] < 1


def test_a_damaged_image_is_named(files):
    jpeg, png = ((files / "rgb" / name).read_bytes() for name in ("ant/colour.jpg", "dog/rgb.png"))
    header = b"IHDR" + struct.pack(">II", 8000, 8000) + png[24:29]
    size_at = jpeg.index(b"\xff\xc0") + 5
    names = {"BMP": "0.png", "GIF": "3.txt", "WebP": "5.jpg"}
    others = {kind: (files / "others" / name).read_bytes() for kind, name in names.items()}
    Path("bad").mkdir()
    for content, cause in [
        (jpeg[:300], "damaged JPEG"),
        *((other[:-40], f"damaged {kind}") for kind, other in others.items()),
        (png[:-300], "damaged PNG"),
        (png[:100] + b"?" + png[101:], "damaged PNG"),
        (png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:], "cannot hold"),
        (jpeg[:size_at] + b"\xf0\0\xf0\0" + jpeg[size_at + 4 :], "the limit is"),
        (b"<html>", "no JPEG, PNG, BMP, GIF or WebP"),
    ]:
        Path("bad/one.jpg").write_bytes(content)
        error = read_back((4, 4, 3), "bad", status=1)
        assert "bad/one.jpg" in error and cause in error


@pytest.mark.parametrize(("dtype", "order"), [(">f8", "C"), ("<f2", "F"), (">i8", "F"), ("?", "C")])
def test_any_npy_is_mapped(dtype, order):
    x = np.asarray(integers(200, 3000, 20, 11), dtype, order)
    np.save("x.npy", x)
    assert np.array_equal(read_back((20, 11), "x.npy"), x.astype("float32"))


@pytest.mark.parametrize("options", [[], ["--validation-split", 0.2, "--steps-per-epoch", 9]])
def test_npy_and_csv_train_to_the_same_bits_as_an_npz(options):
    classifier((4,))
    x, y = normal(30, 4), integers(3, 30)
    Path("arrays").mkdir()
    np.save("arrays/x.npy", x)
    np.save("arrays/y.npy", y)
    write_csv("table.csv", "abcdy", ([*row, "klm"[i]] for row, i in zip(x, y, strict=True)))
    Path("table.gz").write_bytes(gzip.compress(Path("table.csv").read_bytes()))
    wanted = history(save_data("data.npz", x=x, y=y), *options)
    assert history("arrays", *options) == wanted
    assert history("arrays/x.npy", "--target", "arrays/y.npy", *options) == wanted
    assert history("table.csv", "--target", "y", *options) == wanted
    assert history("table.gz", "--target", "y", *options) == wanted


def test_a_csv_is_read_with_the_names_of_the_run():
    classifier((2,), loss="categorical_crossentropy")
    x = normal(3, 2) * 100
    write_csv("all.csv", ["id", "a", "b", "y"], ([i, *x[i], "mlk"[i]] for i in range(3)))
    write_csv("some.csv", ["Y", "b", "a"], [["M", x[0, 1], x[0, 0]]])
    options = ["--target", "y", "--validation-data", "some.csv", "--model-dir", "run"]
    done = lockstep("train", "model.keras", "--data", "all.csv", *options, status=1)
    assert "3 columns of features" in done.stderr and "id, a, b" in done.stderr
    logs = history("all.csv", "--ignore", "id", *options)
    assert "Labels: k, l, m\n" in lockstep("summary", "run/model.keras").stdout

    trained = keras.saving.load_model("run/model.keras")
    loss = trained.evaluate(x[:1], np.eye(3)[[2]], verbose=0)[0]
    assert_close(logs["val_loss"][-1], loss)
    assert_close(scores("run/model.keras", "some.csv")["loss"], loss)
    write_csv("new.csv", ["b", "a"], x[:, ::-1])
    lockstep("predict", "run/model.keras", "--data", "new.csv", "--output", "out.npy")
    assert_close(np.load("out.npy"), trained(x))
    write_csv("other.csv", ["a", "b", "y"], [[1, 2, "z"]])
    error = lockstep("train", "run/model.keras", "--data", "other.csv", status=1).stderr
    assert "line 2, column 3" in error and "--new-labels" in error
    lockstep("train", "run/model.keras", "--data", "other.csv", "--target", "y", "--new-labels")


def test_the_labels_file_of_another_program_is_left_alone():
    classifier((1,))
    Path("labels.json").write_text('["b", "a", "c"]')
    write_csv("table.csv", "xy", [[50, "a"], [60, "b"], [70, "c"]])
    x = np.array([[50], [60], [70]])
    options = ["model.keras", "table.csv", "--target", "y"]
    assert scores(*options) == scores("model.keras", save_data("data.npz", x=x, y=[0, 1, 2]))
    given = scores(*options, "--labels", "labels.json")
    assert given == scores("model.keras", save_data("data.npz", x=x, y=[1, 0, 2]))
    history("data.npz", "--model-dir", ".", "--output", "trained.keras")
    assert Path("labels.json").read_text() == '["b", "a", "c"]'


def test_csv_columns_may_be_the_targets_of_several_outputs():
    inputs = keras.Input((1,))
    model = keras.Model(inputs, [L.Dense(1)(inputs), L.Dense(1)(inputs)])
    model.compile("sgd", ["mse", "mae"])
    model.save("model.keras")
    table = np.abs(normal(5, 4))
    write_csv("table.csv", "axbw", table)
    a, x, b, w = table.T
    logs = model.evaluate(x[:, None], [b, a], sample_weight=[w, w], verbose=0)
    options = ["--target", "b", "--target", "a", "--sample-weight", "w"]
    assert_close(scores("model.keras", "table.csv", *options)["loss"], logs[0])


def test_a_gzip_bomb_is_refused():
    rows = gzip.compress((b"1," + b"0" * 200_000 + b"\n") * 100)
    Path("bomb.csv.gz").write_bytes(gzip.compress(b"a,b\n") + rows * 20)
    assert "expands past the limit" in read_back((1,), "bomb.csv.gz", "--ignore", "b", status=1)


@pytest.mark.parametrize("kind", ["npy", "csv", "tfrecord", "stream", "images"])
def test_a_run_resumes_within_a_pass_after_its_data_moved_to_a_bucket(files, bucket, kind):
    classifier((10, 12, 3) if kind == "images" else (2, 3), 4)
    folder, name, options = Path("data"), "data", []
    folder.mkdir()
    if kind == "npy":
        np.save(folder / "x.npy", normal(30, 2, 3))
        np.save(folder / "y.npy", integers(4, 30))
    elif kind == "csv":
        rows = ([*row, "klmn"[i % 4]] for i, row in enumerate(normal(30, 6)))
        write_csv(folder / "table.csv", "abcdefy", rows)
        name, options = "data/table.csv", ["--target", "y"]
    elif kind in ("tfrecord", "stream"):
        for shard in files.glob("records-[1-9]"):
            shutil.copy(shard, folder)
        name, options = "data/records-*", ["--shuffle-buffer", 3] if kind == "stream" else []
    else:
        shutil.copytree(files / "rgb", folder, dirs_exist_ok=True)
    for file in filter(Path.is_file, folder.rglob("*")):
        bucket.write(str(file), file.read_bytes())
    options += ["--steps-per-epoch", 3, "--epochs"]
    unbroken = history(name, *options, 5)
    history(name, "--model-dir", "run", *options, 3)
    assert history(bucket / name, "--model-dir", "run", *options, 5) == unbroken


@pytest.mark.parametrize(("data", "shape"), [("records-*", (2, 3)), ("rgb", (10, 12, 3))])
def test_ranks_share_streamed_data(files, data, shape):
    classifier(shape, 4, "categorical_crossentropy")
    command = [BIN / "lockstep", "train", "model.keras", "--data", files / data, "--batch-size", 5]
    run(*command, "--output", "one.keras")
    run(*LOCAL_MPIRUN, "-n", 2, *command, "--output", "job.keras")
    assert_same_variables(*map(keras.saving.load_model, ["job.keras", "one.keras"]))
