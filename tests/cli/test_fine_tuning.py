"""Freezing, class weights and adapting, in the program and on Python's Model."""

import keras
import numpy as np
import pandas as pd
import pytest
from harness import assert_close, lockstep, normal, save_data, train
from keras import layers as L

import lockstep as package

X, Y = normal(12, 2) * 5 + 3, np.array([0, 1, 0, 0, 2, 0, 1, 0, 0, 2, 2, 2])
LAYERS = ["block1", "block2", "head"]


def saved(*first):
    blocks = [keras.Input((2,)), L.Dense(2, name="block1"), L.Dense(2, name="block2")]
    layers = [*first, keras.Sequential(blocks, name="base"), L.Dense(3, "softmax", name="head")]
    model = keras.Sequential([keras.Input((2,)), *layers])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.save("model.keras")
    save_data("d.npz", x=X, y=Y)
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": np.take(list("klm"), Y)}).to_csv("d.csv")
    return model


def changed(before, after):
    kernels = zip(LAYERS, before[::2], after[::2], strict=True)
    return [name for name, old, new in kernels if (old != new).any()]


def test_layers_freeze_and_thaw_in_the_order_of_the_command(tmp_path):
    model = saved()
    # Each run goes on from the one before, with its optimizer and its frozen layers.
    for options, trained in [
        ("--freeze base", ["head"]),
        ("--unfreeze base/block2", ["block2", "head"]),
        ("--unfreeze base --freeze block2,head", ["block1"]),
        ("--freeze * --unfreeze block?", ["block1", "block2"]),
    ]:
        before = [layer.get_weights() for layer in (*model.layers[0].layers, model.layers[1])]
        _, path = train(tmp_path, "model.keras", "d.npz", *options.split())
        model = keras.saving.load_model(path.replace("model.keras"))
        after = [layer.get_weights() for layer in (*model.layers[0].layers, model.layers[1])]
        assert changed(sum(before, []), sum(after, [])) == trained, options
        assert len(model.trainable_weights) == 2 * len(trained)
    for options, cause in [("--freeze blok", "block1"), ("--freeze *", "no weight to train")]:
        done = lockstep("train", "model.keras", "--data", "d.npz", *options.split(), status=2)
        assert cause in done.stderr


def test_class_weights_are_those_of_keras(tmp_path):
    model = saved()
    balanced = {0: 9 / 18, 1: 9 / 6, 2: 9 / 3}
    for weights, runs in [
        (balanced, ["d.npz balanced", "d.csv balanced --target y"]),
        ({0: 1, 1: 2.5, 2: 1}, ["d.npz 1,2.5,1", "d.npz 1=2.5", "d.csv l=2.5 --target y"]),
    ]:
        loss = model.evaluate(
            X[:9], Y[:9], sample_weight=np.take([*weights.values()], Y[:9]), verbose=0
        )
        for data, *options in map(str.split, runs):
            options = ["--validation-split", 0.25, "--class-weight", *options]
            assert_close(
                train(tmp_path, "model.keras", data, *options)[0]["history"]["loss"], [loss]
            )
        if weights is balanced:
            history = package.load_model("model.keras").fit(X[:9], Y[:9], class_weight="balanced")
            assert_close(history.history["loss"], [loss])
    for given, cause in [
        ("1,2", "3 classes"),
        ("3=1", "0 to 2"),
        ("0=-1", "at least 0"),
        ("0=1,0=2", "second"),
    ]:
        done = lockstep(
            "train", "model.keras", "--data", "d.npz", "--class-weight", given, status=2
        )
        assert cause in done.stderr


@pytest.mark.parametrize("data", ["d.npz", "d.csv --target y --steps-per-epoch 1 --batch-size 2"])
def test_a_normalization_is_adapted_on_the_training_rows(data):
    saved(L.Rescaling(2.0), L.Normalization(name="first"), L.Normalization(name="second"))
    line = f"train model.keras --output out.keras --validation-split 0.25 --data {data}".split()
    assert lockstep(*line).stderr.count("adapted on the training rows") == 2
    first, second = (
        layer.get_weights()[:2] for layer in keras.saving.load_model("out.keras").layers[1:3]
    )
    assert_close(first, [2 * X[:9].mean(0), 4 * X[:9].var(0)])
    assert_close(second, [[0, 0], [1, 1]])
    assert "since it is frozen" in lockstep(*line, "--freeze", "first").stderr
    assert_close(keras.saving.load_model("out.keras").layers[1].get_weights()[:2], [[0, 0], [1, 1]])


def test_a_live_model_gets_what_was_adapted():
    model = saved(L.Normalization())
    with pytest.warns(package.LockstepWarning, match="adapted"):
        package.fit(model, iter([(X[:5], Y[:5]), (X[5:], Y[5:])]), verbose=0)
    assert_close(model.layers[0](X), (X - X.mean(0)) / X.std(0))
    assert model.optimizer.iterations.numpy() == 2


def test_the_model_in_python():
    saved()
    model = package.load_model("model.keras")
    assert [layer.name for layer in model.layers] == ["base", "head"]

    def trained():
        before = model.get_weights()
        model.train_on_batch(X, Y)
        return changed(before, model.get_weights())

    assert trained() == LAYERS
    model.freeze("block*", "head")
    model.unfreeze("block1")
    assert trained() == ["block1"]
    model.get_layer("base").get_layer("block2").trainable = True
    assert trained() == ["block1", "block2"] and not model.layers[1].trainable
    with pytest.raises(package.Error, match="no layer is named"):
        model.freeze("tail")


def test_reset_states():
    layers = [keras.Input(batch_shape=(12, 2, 1)), L.GRU(2, stateful=True)]
    model = package.from_keras(keras.Sequential(layers))
    first, second = (model.predict(X[..., None], 12, verbose=0) for _ in range(2))
    model.reset_states()
    assert (first != second).any() and (model.predict(X[..., None], 12, verbose=0) == first).all()
