"""Files that ask for too much, or for other files, are refused with a reason."""

import io
import json
import os
import zipfile

import h5py
import numpy as np
import pytest
from harness import lockstep, normal, save_data

KERNEL = "layers/dense/vars/0"


def layer(class_name, name, **config):
    return {"class_name": class_name, "config": {"name": name, **config}}


def sequential(*layers, shape=(None, 3)):
    return layer(
        "Sequential", "model", layers=[layer("InputLayer", "x", batch_shape=shape), *layers]
    )


def dense(units=2):
    return sequential(layer("Dense", "dense", units=units, use_bias=False))


def hdf5(fill=lambda file: file.create_dataset(KERNEL, data=normal(3, 2))):
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        fill(file)
    return image.getvalue()


def archive(folder, config, weights=None, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(folder / "m.keras", "w", method) as file:
        file.writestr("config.json", config if isinstance(config, str) else json.dumps(config))
        file.writestr("model.weights.h5", weights or hdf5())
    return folder / "m.keras"


def refusal(model):
    error = lockstep("summary", model, status=1).stderr
    assert model.name in error
    return error


def data_refusal(folder, data):
    return lockstep(
        "predict", archive(folder, dense()), "--data", data, "--output", folder / "y.npy", status=1
    ).stderr


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": ">f8"},
        {"chunks": (2, 1), "compression": "gzip", "shuffle": True, "fletcher32": True},
    ],
    ids=str,
)
def test_weights_in_any_plain_storage_are_read(tmp_path, options):
    weights = hdf5(lambda file: file.create_dataset(KERNEL, data=normal(3, 2), **options))
    model = archive(tmp_path, dense(), weights, zipfile.ZIP_DEFLATED)
    data = save_data(tmp_path / "x.npz", x=np.eye(3))
    lockstep("predict", model, "--data", data, "--output", tmp_path / "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), normal(3, 2))


def test_no_weights_come_from_another_file(tmp_path):
    # Whoever opened this pipe would wait forever.
    other = str(tmp_path / "other.h5")
    os.mkfifo(other)

    def link(file):
        file[KERNEL] = h5py.ExternalLink(other, "kernel")

    def external(file):
        file.create_dataset(KERNEL, (3, 2), "f4", external=[(other, 0, 24)])

    def virtual(file):
        layout = h5py.VirtualLayout((3, 2), "f4")
        layout[:] = h5py.VirtualSource(other, "kernel", (3, 2))
        file.create_virtual_dataset(KERNEL, layout)

    for fill in (link, external, virtual):
        assert "another file" in refusal(archive(tmp_path, dense(), hdf5(fill)))
    plugin = hdf5(lambda file: file.create_dataset(KERNEL, data=normal(3, 2), compression="lzf"))
    assert "filter plugin 32000" in refusal(archive(tmp_path, dense(), plugin))


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}], ids=str)
def test_a_shape_without_its_values(tmp_path, options):
    weights = hdf5(lambda file: file.create_dataset(KERNEL, (3, 10**9), "f4", **options))
    assert "claims shape (3, 1000000000)" in refusal(archive(tmp_path, dense(10**9), weights))


def test_one_array_listed_many_times(tmp_path):
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file.attrs.update(keras_version="3.0.0", model_config=json.dumps(dense()))
        file.attrs["layer_names"] = ["dense"]
        file["dense/kernel"] = np.zeros(100_000, "f4")
        file["dense"].attrs["weight_names"] = ["kernel"] * 3000
    assert "too many times" in refusal(tmp_path / "m.h5")


def doubled(inner):
    """A model that calls `inner` twice."""

    def call(source, number):
        tensor = {
            "class_name": "__keras_tensor__",
            "config": {"keras_history": [source, number, 0]},
        }
        return {"args": [tensor], "kwargs": {}}

    name = inner["config"]["name"]
    inner = inner | {"inbound_nodes": [call("x", 0), call(name, 0)]}
    last = 2 if inner["class_name"] == "Functional" else 1
    ends = {"input_layers": ["x", 0, 0], "output_layers": [name, last, 0]}
    return layer(
        "Functional", "f", layers=[layer("InputLayer", "x", batch_shape=[None, 3]), inner], **ends
    )


def nested(depth):
    return doubled(nested(depth - 1)) if depth else layer("ReLU", "relu")


CONFIGS = {
    "nested deeper than 200": lambda: "[" * 100_000,
    "values, the limit for its length": lambda: "[" + "0," * 2_000_000 + "0]",
    "over 10000 keys": lambda: dict.fromkeys(range(10_001)),
    "too many large objects": lambda: [dict.fromkeys(range(3000))] * 30,
    "10001 layers; the limit": lambda: sequential(*[layer("ReLU", "relu")] * 10_000),
    "33 axes; the limit": lambda: sequential(shape=[1] * 33),
    "more ops than the limit": lambda: nested(40),
}


@pytest.mark.parametrize("cause", CONFIGS)
def test_a_config_past_a_limit(tmp_path, cause):
    assert cause in refusal(archive(tmp_path, CONFIGS[cause]()))


def test_a_long_model_and_a_large_state_cost_nothing_to_load(tmp_path):
    chain = [layer("ReLU", f"relu{i}") for i in range(5000)]
    assert "relu4999" in lockstep("summary", archive(tmp_path, sequential(*chain))).stdout
    stateful = sequential(layer("LSTM", "lstm", units=10**5, stateful=True), shape=[10**9, 2, 3])
    assert "the file holds 0" in refusal(archive(tmp_path, stateful))


def test_archives_that_expand_too_far(tmp_path):
    padded = json.dumps(dense()) + " " * (17 << 20)
    assert "would expand" in refusal(archive(tmp_path, padded, method=zipfile.ZIP_DEFLATED))
    assert "only deflate" in refusal(archive(tmp_path, dense(), method=zipfile.ZIP_BZIP2))
    np.savez_compressed(tmp_path / "x.npz", x=np.zeros((90 << 20, 3), "u1"))
    assert "without compression" in data_refusal(tmp_path, tmp_path / "x.npz")


def test_entries_that_share_their_bytes(tmp_path):
    with zipfile.ZipFile(save_data(tmp_path / "x.npz", x=normal(999, 3)), "a") as file:
        file.writestr("y.npy", b"")
        first, second = file.filelist
        for field in ("header_offset", "compress_size", "file_size", "CRC"):
            setattr(second, field, getattr(first, field))
    assert "y.npy claims" in data_refusal(tmp_path, tmp_path / "x.npz")
