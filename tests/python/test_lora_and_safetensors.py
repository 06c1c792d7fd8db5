"""LoRA and safetensors, held to Keras and to `safetensors`."""

import json

import keras
import ml_dtypes
import numpy as np
import pytest
from harness import assert_close, assert_same_variables, integers, normal
from keras import layers as L
from safetensors.numpy import load_file, save_file

import lockstep

IDS, TARGETS = integers(6, 8, 3), normal(8, 3, 2)


def adapted_model():
    model = keras.Sequential(
        [
            keras.Input((3,), dtype="int32"),
            L.Embedding(6, 4, lora_rank=2, lora_alpha=3, name="words"),
            L.EinsumDense("abc,cde->abde", (3, 2, 3), "tanh", "e", lora_rank=2, name="heads"),
            L.EinsumDense("abde,fde->abf", (3, 4), lora_rank=1, name="merged"),
            L.Dense(2, kernel_regularizer="l2", lora_rank=2, lora_alpha=1, name="last"),
        ]
    )
    for seed, weight in enumerate(model.weights):
        weight.assign(0.5 * normal(*weight.shape, seed=seed))
    model.compile(keras.optimizers.SGD(0.05, 0.5), "mse")
    return model


def by_path(model):
    return {f"{layer.name}/{w.name}": w.numpy() for layer in model.layers for w in layer.weights}


def test_adapters_train_as_in_keras():
    ours, theirs = adapted_model(), adapted_model()
    options = {"batch_size": 4, "epochs": 2, "shuffle": False, "verbose": 0}
    history = lockstep.fit(ours, IDS, TARGETS, **options).history
    assert_close(history["loss"], theirs.fit(IDS, TARGETS, **options).history["loss"])
    assert_same_variables(ours, theirs)


def test_a_keras_file_has_the_adapters_merged_and_safetensors_have_them_apart(tmp_path):
    model = adapted_model()
    expected = model.predict_on_batch(IDS)
    model.save(tmp_path / "model.keras")
    save_file(by_path(model), tmp_path / "given.safetensors")
    loaded = lockstep.load_model(tmp_path / "model.keras")
    assert_close(loaded.predict(IDS, verbose=0), expected)

    loaded.load_weights(tmp_path / "given.safetensors")
    loaded.save_weights(tmp_path / "back.safetensors")
    np.testing.assert_equal(load_file(tmp_path / "back.safetensors"), by_path(model))
    loaded.save(tmp_path / "back.keras")
    back = keras.saving.load_model(tmp_path / "back.keras")
    assert_close(back.predict_on_batch(IDS), expected)
    assert [(w.name, w.shape) for w in back.trainable_weights] == [
        (w.name, w.shape) for w in model.trainable_weights
    ]
    assert [layer.lora_alpha for layer in back.layers] == [3, 2, 1, 1]


def test_adapters_inside_a_layer_are_not_dropped():
    x, layer = keras.Input((3, 2)), L.MultiHeadAttention(1, 2, name="attention")
    model = keras.Model(x, layer(x, x))
    layer.query_dense.enable_lora(1)
    with pytest.raises(lockstep.Error, match=r'"attention".*LoRA'):
        lockstep.from_keras(model)


def test_shards_of_narrow_floats_load(tmp_path):
    model = keras.Sequential([keras.Input((2,)), L.Dense(3, name="d")])
    arrays = {"d/kernel": normal(2, 3).astype(ml_dtypes.bfloat16), "d/bias": np.float16([1, 2, 3])}
    places = {name: f"model-{i}.safetensors" for i, name in enumerate(arrays)}
    for name, file in places.items():
        save_file({name: arrays[name]}, tmp_path / file, {"format": "pt"})
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {"total_size": 18}, "weight_map": places}))
    loaded = lockstep.from_keras(model)
    loaded.load_weights(index)
    np.testing.assert_equal(loaded.get_weights(), [a.astype("float32") for a in arrays.values()])

    index.write_text(json.dumps({"weight_map": places | {"d/bias": "../model-1.safetensors"}}))
    with pytest.raises(lockstep.Error, match="beside it"):
        loaded.load_weights(index)
