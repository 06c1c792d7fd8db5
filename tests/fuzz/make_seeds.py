"""Writes the valid files that a fuzzer starts from: make_seeds.py TARGET FOLDER."""

import gzip
import io
import json
import os
import runpy
import sys
import zipfile
from pathlib import Path

import numpy as np

TESTS = Path(__file__).parents[1]
TARGET, FOLDER = sys.argv[1], Path(sys.argv[2])
sys.path += [str(TESTS / "support"), str(TESTS / "nn")]
os.environ |= {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}


def arrays():
    values = np.arange(12).reshape(2, 3, 2)
    for dtype in ["<f4", ">f8", "<f2", "u1", ">i2", "<i8", "?"]:
        np.save(FOLDER / f"{np.dtype(dtype).name}.npy", values.astype(dtype))
    np.save(FOLDER / "fortran.npy", np.asfortranarray(values))
    np.savez(FOLDER / "stored.npz", x=values, y=np.float32(1))
    np.savez_compressed(FOLDER / "deflated.npz", x=values, y=np.zeros((0, 3)))
    idx = b"\0\0\x0b\x03" + np.array(values.shape, ">u4").tobytes() + values.astype(">i2").tobytes()
    (FOLDER / "plain.idx").write_bytes(idx)
    (FOLDER / "zipped.idx").write_bytes(gzip.compress(idx))


def write_alone(layer):
    """A model of this one layer, without weights. It loads far faster than a whole one."""
    inputs = []

    def with_new_inputs(item):
        if "keras_history" in item:
            name = f"input_{len(inputs)}"
            options = {"name": name, "batch_shape": item["shape"], "dtype": item["dtype"]}
            inputs.append({"class_name": "InputLayer", "config": options})
            return {"keras_history": [name, 0, 0]}
        return item

    calls = json.loads(json.dumps(layer["inbound_nodes"][:1]), object_hook=with_new_inputs)
    options = {key: value for key, value in layer["config"].items() if value is not None}
    if "trainable" in options:
        options.pop("dtype", None)
    config = {
        "layers": [*inputs, layer | {"config": options, "inbound_nodes": calls}],
        "input_layers": [[item["config"]["name"], 0, 0] for item in inputs],
        "output_layers": [layer["name"], 0, 0],
    }
    with zipfile.ZipFile(FOLDER / f"alone_{layer['name']}.keras", "w") as file:
        file.writestr("config.json", json.dumps({"class_name": "Functional", "config": config}))


def model():
    import keras
    from layer_rows import ROWS, make_model

    optimizers = ["adam", "sgd", "rmsprop", "adagrad", "nadam", "lion"]
    losses = ["mse", keras.losses.Huber(), keras.losses.CategoricalFocalCrossentropy()]
    metrics = [keras.metrics.AUC(), keras.metrics.F1Score(), keras.metrics.Precision(top_k=1)]
    for i, name in enumerate(ROWS):
        seed, _ = make_model(name)
        seed.compile(optimizers[i % 6], losses[i % 3], metrics=["accuracy", metrics[i % 3]])
        for layer in json.loads(seed.to_json())["config"]["layers"][1:]:
            write_alone(layer)
        if seed.count_params() and len(seed.operations) < 7:
            seed.optimizer.build(seed.trainable_variables)
            seed.save(FOLDER / f"row_{i}.{'h5' if i % 4 == 0 else 'keras'}")
    sys.argv = ["", str(FOLDER)]
    runpy.run_path(str(TESTS / "formats/make_keras2_files.py"))
    for reference in [*FOLDER.glob("*.npz"), *FOLDER.glob("*.json")]:
        reference.unlink()


def vocabularies():
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import keras
    from keras import layers as L

    texts, ids = np.array([["a b, A"], ["caf\xe9 b"], ["a"]], object), np.array([[7], [-3], [7]])
    seeds = [
        (L.StringLookup(num_oov_indices=2, mask_token=""), texts),
        (L.StringLookup(output_mode="tf_idf", max_tokens=6, pad_to_max_tokens=True), texts),
        (L.StringLookup(vocabulary=["a", "b"], output_mode="one_hot"), texts),
        (L.IntegerLookup(num_oov_indices=3, mask_token=0), ids),
        (L.IntegerLookup(output_mode="count"), ids),
        (L.TextVectorization(ngrams=2, output_sequence_length=4), texts),
        (L.TextVectorization(split="character", output_mode="tf_idf"), texts),
        (L.Hashing(5, mask_value="a", salt=3), texts),
    ]
    for i, (layer, sample) in enumerate(seeds):
        if hasattr(layer, "adapt") and not layer.get_config()["vocabulary"]:
            layer.adapt(sample)
        first = keras.Input((1,), dtype="string" if sample is texts else "int64")
        keras.Model(first, layer(first)).save(FOLDER / f"{i}.keras")


def safetensors():
    from safetensors.numpy import save_file

    values = np.arange(6).reshape(2, 3)
    for dtype in ["f2", "f4", "f8", "u1", "i2", "i8", "?"]:
        arrays = {"a.weight": values.astype(dtype), "one": np.ones((), "f4"), "none": values[:0]}
        save_file(arrays, FOLDER / np.dtype(dtype).name, {"format": "pt"})


def csv():
    plain = "a,b,label\n1.5,-2e3,cat\n3,4,dog\n"
    forms = [
        plain.encode(),
        plain.replace("\n", "\r\n").encode("utf-8-sig"),
        plain.replace(",", "\t").encode("utf-16"),
        plain.replace(",", ";").replace(".", ",").encode("utf-32"),
        gzip.compress(plain.encode()),
        'A title\n\n"a ""1""",B,Label\n"1,234.5",,"caf\xe9\nnoir"\n,,\n5%,NA,x\n'.encode(),
        b"sep=|\n1|2|0\n3|TRUE|1\n",
        b"1 2 3\r4 5 6\r",
    ]
    for i, form in enumerate(forms):
        (FOLDER / f"{i}.csv").write_bytes(form)


def records():
    import tensorflow as tf
    from PIL import Image

    pixels = np.arange(8 * 8 * 4).reshape(8, 8, 4).astype("u1")
    strings = [
        *(tf.io.encode_png(pixels[..., :channels]) for channels in (1, 2, 3, 4)),
        tf.io.encode_png(pixels[..., :1].astype("u2")),
        tf.io.encode_jpeg(pixels[..., :1]),
        tf.io.encode_jpeg(pixels[..., :3], progressive=True),
        tf.io.serialize_tensor(np.ones((2, 2), "f4")),
        tf.constant(bytes(range(16))),
    ]
    for kind in ("BMP", "GIF", "WEBP"):
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, kind)
        strings.append(tf.constant(file.getvalue()))
    features = [{"bytes_list": {"value": [string.numpy()]}} for string in strings]
    features += [{"float_list": {"value": [1, 2, 3, 4]}}, {"int64_list": {"value": [-1, 300]}}]
    for i, feature in enumerate(features):
        example = tf.train.Example(features={"feature": {"x": feature}})
        with tf.io.TFRecordWriter(str(FOLDER / str(i)), ["", "", "GZIP", "ZLIB"][i % 4]) as file:
            file.write(example.SerializeToString())


def checkpoint():
    """The target makes a checkpoint of its own run. This one gives it room to grow."""
    (FOLDER / "room").write_bytes(bytes(16384))


FOLDER.mkdir(parents=True, exist_ok=True)
globals()[TARGET]()
