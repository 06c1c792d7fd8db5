"""Files of Keras 2 and of other back ends and systems, and the HDF5 files that we write."""

import io
import json
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from harness import (
    ROOT,
    assert_close,
    assert_same_variables,
    assert_trains_like_keras,
    lockstep,
    normal,
    run,
    save_data,
    train,
)
from keras import layers

PUBLIC = ROOT.parent / "shared" / "keras-files"


@pytest.fixture(scope="session")
def keras2(tmp_path_factory):
    """The folder of files that tf-keras wrote. Parallel workers share it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "keras2"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        os.lockf(lock.fileno(), os.F_LOCK, 0)
        if not (folder / "done").exists():
            script = Path(__file__).with_name("make_keras2_files.py")
            run(sys.executable, script, folder, env=os.environ | {"TF_USE_LEGACY_KERAS": "1"})
            (folder / "done").touch()
    return folder


def predict(folder, model, x):
    data, output = save_data(folder / "x.npz", x=x), folder / "predicted.npy"
    done = lockstep("predict", model, "--data", data, "--output", output)
    assert done.stderr == ""
    return np.load(output)


def save_again(folder, model, x, y, name):
    """Goes through a step that changes no trainable weight."""
    data = save_data(folder / "again.npz", x=x, y=y)
    options = ["--optimizer", "sgd", "--learning-rate", 0, "--loss", "mse", "--verbose", 0]
    lockstep("train", model, "--data", data, *options, "--output", folder / name)
    return folder / name


def assert_keras_agrees(folder, model, x):
    expected = keras.saving.load_model(model).predict(x, verbose=0)
    assert_close(predict(folder, model, x), expected, model.name)


def assert_carries_on(folder, model, reference):
    """Two more steps give Keras 2's weights, which takes the optimizer's whole state."""
    data = save_data(folder / "data.npz", x=reference["x"], y=reference["y"])
    _, trained = train(folder, model, data, "--batch-size", 4)
    for i, weight in enumerate(keras.saving.load_model(trained).get_weights()):
        assert_close(weight, reference[f"weight_{i}"], i)


def edit_archive(source, target, edit_config=lambda text: text, edit_path=lambda path: path):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        new.writestr("metadata.json", old.read("metadata.json"))
        new.writestr("config.json", edit_config(old.read("config.json").decode()))
        image = io.BytesIO()
        stored = io.BytesIO(old.read("model.weights.h5"))
        with h5py.File(stored) as before, h5py.File(image, "w") as after:

            def copy(path, item):
                if isinstance(item, h5py.Dataset):
                    after[edit_path(path)] = item[()]

            before.visititems(copy)
        new.writestr("model.weights.h5", image.getvalue())
    return target


def on_windows(path):
    folder, _, rest = path.rpartition("/vars/")
    return folder.replace("/", "\\") + "/vars/" + rest


@pytest.mark.parametrize("name", ["images", "sequences", "attention", "videos"])
def test_a_keras2_model_predicts_the_same_here_and_then_in_keras3(tmp_path, keras2, name):
    x, expected = (np.load(keras2 / f"{name}.npz")[key] for key in ("x", "expected"))
    for ending, other in [("h5", "keras"), ("keras", "h5")]:
        file = keras2 / f"{name}.{ending}"
        assert_close(predict(tmp_path, file, x), expected, ending)
        assert_keras_agrees(tmp_path, save_again(tmp_path, file, x, expected, f"m.{other}"), x)


def test_one_number_also_lowers_the_contrast_in_keras2(tmp_path, keras2):
    x, expected = (np.load(keras2 / "videos.npz")[key] for key in ("x", "expected"))
    saved = save_again(tmp_path, keras2 / "videos.h5", x, expected, "m.keras")
    with zipfile.ZipFile(saved) as archive:
        stored = json.loads(archive.read("config.json"))["config"]["layers"]
    options = {layer["name"]: layer["config"] for layer in stored}
    assert options["contrast"]["factor"] == [0.25, 0.25]


@pytest.mark.parametrize("ending", ["h5", "keras"])
def test_masks_go_where_keras2_took_them_also_after_saving_again(tmp_path, keras2, ending):
    x, expected = (np.load(keras2 / "masks.npz")[key] for key in ("x", "expected"))
    file = keras2 / f"masks.{ending}"
    for model in (file, save_again(tmp_path, file, x, expected, f"m.{ending}")):
        assert_close(predict(tmp_path, model, x), expected)
    in_keras3 = keras.saving.load_model(save_again(tmp_path, file, x, expected, "m.keras"))
    assert_close(in_keras3.predict(x[:1], verbose=0), expected[:1])


def test_a_layer_of_several_nested_models_stays_one(tmp_path):
    shared = layers.Dense(3, "tanh")
    inner = keras.Input((3,))
    first = keras.Model(inner, layers.Dense(3)(shared(inner)))
    second = keras.Sequential([keras.Input((3,)), layers.Dense(3), shared])
    inputs = keras.Input((2, 3))
    hidden = layers.GlobalAveragePooling1D()(layers.TimeDistributed(shared)(inputs))
    model = keras.Model(inputs, second(first(hidden)))
    model.compile(keras.optimizers.Adam(0.1), "mse")
    assert_trains_like_keras(tmp_path, model, normal(8, 2, 3), normal(8, 3))


def test_cudnn_layers_load_as_plain_ones(tmp_path, keras2):
    reference = np.load(keras2 / "cudnn.npz")
    assert_close(predict(tmp_path, keras2 / "cudnn.h5", reference["x"]), reference["expected"])


@pytest.mark.parametrize("ending", ["h5", "keras"])
def test_a_call_with_training_true_stays_in_training(tmp_path, keras2, ending):
    x, expected = (np.load(keras2 / "bound_training.npz")[key] for key in ("x", "expected"))
    file = keras2 / f"bound_training.{ending}"
    for model in (file, save_again(tmp_path, file, x, expected, f"m.{ending}")):
        assert_close(predict(tmp_path, model, x), expected)


@pytest.mark.parametrize(
    "file",
    [f"old_{name}.h5" for name in ["adam", "sgd", "rmsprop", "adadelta", "adagrad", "adamax"]]
    + ["new_adamw.h5", "new_adam.keras", "new_sgd.keras", "new_rmsprop.keras"]
    + ["tied_h5.h5", "tied_keras.keras", "bound_inference.h5", "new_averaged.keras"],
)
def test_training_carries_on_from_a_keras2_optimizer(tmp_path, keras2, file):
    assert_carries_on(tmp_path, keras2 / file, np.load((keras2 / file).with_suffix(".npz")))


@pytest.mark.parametrize("ending", ["h5", "keras"])
def test_keras2_losses_and_metrics_of_two_outputs(keras2, ending):
    model, data = keras2 / f"two_outputs.{ending}", keras2 / "two_outputs.npz"
    done = lockstep("evaluate", model, "--data", data, "--json")
    logs, expected = json.loads(done.stdout), json.loads(data.with_suffix(".json").read_text())
    assert logs == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("ending", ["h5", "keras"])
def test_keras2_metrics_go_back_and_those_of_the_user_do_not_run(tmp_path, keras2, ending):
    data = save_data(tmp_path / "data.npz", x=normal(4, 3), y=np.zeros((4, 1)))
    files = [keras2 / f"own_metrics.{ending}", "--data", data, "--output", tmp_path / "m.keras"]
    warned = re.findall(r'"(\w+)" is Python code', lockstep("train", *files).stderr)
    assert warned == ["recall", "mae"]
    objects = {"recall": keras.losses.huber, "mae": keras.losses.poisson}
    stored = keras.saving.load_model(tmp_path / "m.keras", objects)._compile_config.config[
        "metrics"
    ]
    assert stored[:2] == list(objects.values())
    assert [isinstance(metric, keras.Metric) for metric in stored[2:]] == [True] * 5


def test_a_keras2_optimizer_of_the_user_is_not_its_namesake(keras2):
    assert '"SGD" is Python code' in lockstep("summary", keras2 / "own_optimizer.keras").stderr


def age(source, target):
    """Rewrites a sequential model the way Keras 2.0 stored it."""
    shutil.copy(source, target)
    with h5py.File(target, "r+") as file:
        model, training = (
            json.loads(file.attrs[key]) for key in ("model_config", "training_config")
        )
        model["config"] = model["config"]["layers"][1:]
        for layer in model["config"]:
            for key in ("reset_after", "time_major", "dtype"):
                layer["config"].pop(key, None)
            layer["config"]["kernel_initializer"] = {
                "class_name": "VarianceScaling",
                "config": {"scale": 1.0, "mode": "fan_avg", "distribution": "uniform"},
            }
        optimizer = training["optimizer_config"]["config"]
        optimizer["lr"] = optimizer.pop("learning_rate")
        file.attrs["model_config"] = np.bytes_(json.dumps(model))
        file.attrs["training_config"] = np.bytes_(json.dumps(training))
        file.attrs["keras_version"] = np.bytes_("2.0.5")

        weights, slots = file["model_weights"], file["optimizer_weights"]
        names = np.array(weights.attrs.pop("layer_names"), "S")
        weights.attrs["layer_names0"], weights.attrs["layer_names1"] = names[:1], names[1:]
        count, *rest = slots.attrs["weight_names"]
        by_kind_and_name = sorted(rest, key=lambda name: name.rpartition("/")[::-1])
        slots.attrs["weight_names"] = np.array([count, *by_kind_and_name], "S")
    return target


def test_a_file_of_2017_keeps_its_numbers_also_after_saving_again(tmp_path, keras2):
    reference = np.load(keras2 / "gates.npz")
    x, expected = reference["x"], reference["expected"]
    old = age(keras2 / "gates.h5", tmp_path / "model.without_ending")
    assert_close(predict(tmp_path, old, x), expected)
    assert_carries_on(tmp_path, old, reference)
    for name in ("m.keras", "m.hd5"):
        again = save_again(tmp_path, old, x, expected, name)
        assert_close(predict(tmp_path, again, x), expected, name)
    in_keras3 = keras.saving.load_model(tmp_path / "m.keras")
    assert_close(in_keras3.predict(x, verbose=0), expected)
    in_keras3.save(tmp_path / "back.keras")
    assert_close(predict(tmp_path, tmp_path / "back.keras", x), expected)


def test_archives_of_keras_2_13_and_from_windows(tmp_path, keras2):
    def as_in_2_13(path):
        path = path.replace("layers/dense_1", "layers/dense_2")
        return path.replace("layers/", "_layer_checkpoint_dependencies/")

    reference = np.load(keras2 / "new_adam.npz")
    for edit in (as_in_2_13, on_windows, lambda path: on_windows(as_in_2_13(path))):
        file = edit_archive(keras2 / "new_adam.keras", tmp_path / "m.keras", edit_path=edit)
        assert_close(predict(tmp_path, file, reference["x"]), reference["expected"])


def test_one_error_lists_all_that_cannot_be_run(keras2):
    error = lockstep("summary", keras2 / "unsupported.h5", status=1).stderr
    for cause in [
        "doubled.*Python code",
        "local.*LocallyConnected2D",
        "lgamma",
        "turn.*time_major",
    ]:
        assert re.search(cause, error), error


def trained_keras3_model(x, y):
    frozen = layers.BatchNormalization(trainable=False)
    inner = keras.Sequential([layers.BatchNormalization(), frozen, layers.Dense(3, "tanh")])
    inputs = keras.Input((4, 3))
    hidden = layers.LSTM(3)(inputs)
    model = keras.Model(inputs, layers.Dense(2)(layers.Add()([inner(hidden), hidden])))
    model.compile(keras.optimizers.Adam(0.01), "mse", metrics=["mae", "accuracy"])
    model.fit(x, y, 4, shuffle=False, verbose=0)
    return model


def test_keras3_files_of_every_kind_carry_on_training(tmp_path):
    x, y = normal(8, 4, 3), normal(8, 2)
    model = trained_keras3_model(x, y)
    # In this order, since saving as HDF5 makes Keras forget the optimizer's config.
    model.save(tmp_path / "start.keras")
    model.save(tmp_path / "start.h5")
    model.fit(x, y, 4, shuffle=False, verbose=0)

    def on_torch(text):
        config = json.loads(text)
        optimizer = config["compile_config"]["optimizer"]
        optimizer["module"] = "keras.src.backend.torch.optimizers.torch_adam"
        optimizer["registered_name"] = "Adam"
        return json.dumps(config)

    foreign = edit_archive(tmp_path / "start.keras", tmp_path / "torch.keras", on_torch, on_windows)
    data = save_data(tmp_path / "data.npz", x=x, y=y)
    for start, end in [(tmp_path / "start.h5", "end.keras"), (foreign, "end.hdf5")]:
        options = ["--batch-size", 4, "--no-shuffle", "--output", tmp_path / end]
        assert "warning" not in lockstep("train", start, "--data", data, *options).stderr
    assert_same_variables(keras.saving.load_model(tmp_path / "end.keras"), model)
    assert_same_variables_in_hdf5(tmp_path / "end.hdf5", model)
    logs = keras.saving.load_model(tmp_path / "end.hdf5").evaluate(x, y, verbose=0)
    assert_close(logs, model.evaluate(x, y, verbose=0))


def assert_same_variables_in_hdf5(path, model):
    """Keras 3 starts a fresh optimizer for this format, so the state is read here."""
    for ours, theirs in zip(keras.saving.load_model(path).weights, model.weights, strict=True):
        assert_close(ours.numpy(), theirs.numpy(), theirs.path)
    with h5py.File(path) as file:
        group = file["optimizer_weights"]
        pairs = zip(group.attrs["weight_names"], model.optimizer.variables, strict=True)
        for name, theirs in pairs:
            assert_close(group[name][()], theirs.numpy(), theirs.path)


def test_plain_ops_in_a_keras3_hdf5_file(tmp_path):
    inputs = keras.Input((4,))
    hidden = layers.Dense(4)(inputs)
    model = keras.Model(
        inputs, layers.Add()([hidden + inputs, keras.ops.sigmoid(hidden * 2)])[:, 1:]
    )
    model.save(tmp_path / "m.h5")
    x = normal(3, 4)
    assert_close(predict(tmp_path, tmp_path / "m.h5", x), model(x))
    assert_keras_agrees(
        tmp_path, save_again(tmp_path, tmp_path / "m.h5", x, x[:, 1:], "m.keras"), x
    )


def test_layers_that_only_early_versions_wrote(tmp_path):
    """tf-keras writes neither Merge nor TensorFlowOpLayer, so their configs are spelled out."""

    def layer(class_name, name, sources, **config):
        calls = [[[source, 0, 0, {}] for source in sources]] if sources else []
        config["name"] = name
        return {"class_name": class_name, "name": name, "config": config, "inbound_nodes": calls}

    graph = [
        layer("InputLayer", "x", [], batch_input_shape=[None, 2]),
        layer("TensorFlowOpLayer", "sub", ["x"], node_def={"op": "Sub"}, constants={"0": 3.0}),
        layer("Merge", "product", ["x", "sub"], mode="mul", concat_axis=-1),
        layer("Merge", "both", ["product", "x"], mode="concat", concat_axis=-1),
    ]
    config = {"layers": graph, "input_layers": [["x", 0, 0]], "output_layers": [["both", 0, 0]]}
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file.attrs["keras_version"] = "2.1.0"
        file.attrs["model_config"] = json.dumps({"class_name": "Model", "config": config})
    x = normal(3, 2)
    assert_close(predict(tmp_path, tmp_path / "m.h5", x), np.hstack([x * (3 - x), x]))


@pytest.mark.skipif(not PUBLIC.is_dir(), reason=f"the public Keras files are not in {PUBLIC}")
@pytest.mark.parametrize("data", sorted(PUBLIC.glob("*.npz")) or [None], ids=lambda p: p and p.stem)
def test_a_public_file_predicts_trains_and_saves(tmp_path, data):
    (file,) = set(PUBLIC.glob(f"{data.stem}.*")) - {data}
    x, expected = np.load(data)["x"], np.load(data)["expected"]
    assert_close(predict(tmp_path, file, x), expected)
    examples = save_data(tmp_path / "data.npz", x=x, y=expected)
    has_loss = file.suffix == ".keras" or b"training_config" in file.read_bytes()
    result, trained = train(tmp_path, file, examples, *([] if has_loss else ["--loss", "mse"]))
    assert np.isfinite(result["history"]["loss"]).all()
    assert_keras_agrees(tmp_path, trained, x)
    assert_keras_agrees(tmp_path, save_again(tmp_path, trained, x, expected, "m.h5"), x)
