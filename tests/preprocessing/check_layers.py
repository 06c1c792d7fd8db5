"""Each layer of categories gives Keras's results, adapts as it does, and goes back into it."""

import zipfile
from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import assert_close, normal
from keras import layers as L

import lockstep

AWKWARD = [
    "The cat, the HAT!",
    "the  cat\tsat\r\non it",
    " padded ",
    "",
    "...",
    "naïve NAÏVE nai\u0308ve İ ß",
    "日本語\u3000テキスト 🙂",
    "no\u00a0break «so» l'été",
    '[UNK] =1+1 a_b a-b \\ "quoted"',
    "the cat",
    "the cat",
    "7",
]
# Every length up to three blocks of the hash.
UNKNOWN = [("qé" * 70)[:size] + "z" * (size % 3) for size in range(1, 130)]
TEXTS = np.array(AWKWARD + UNKNOWN, object)[:, None]
# Keras's own file cannot hold a token with a line break, or an empty one.
SAMPLE = np.array([text for text in AWKWARD if text and "\n" not in text], object)[:, None]
IDS = np.array([[3, 3, 0], [-1, 2**40, 7], [-(2**63), 5, 3], [2**53 + 1, 2**53, -9]])
VALUES = (normal(200, 2) * 3).round(1)
PADDED = {"max_tokens": 40, "pad_to_max_tokens": True}
MODES = ["one_hot", "multi_hot", "count", "tf_idf"]

# Name: (the layer, its input, what it is adapted on).
CASES = {
    "strings": (partial(L.StringLookup, num_oov_indices=5), TEXTS, SAMPLE),
    "strings, few": (partial(L.StringLookup, 4, mask_token="7"), TEXTS, SAMPLE),
    "strings, given": (partial(L.StringLookup, vocabulary=AWKWARD[:9]), TEXTS, None),
    "integers": (partial(L.IntegerLookup, num_oov_indices=3, mask_token=0), IDS, IDS[:2]),
    "integers, hashed": (
        partial(L.IntegerLookup, num_oov_indices=9, oov_method="farmhash", salt=5),
        IDS,
        IDS[:2],
    ),
    "integers, inverted": (
        partial(L.IntegerLookup, vocabulary=[12, 36], invert=True),
        np.array([[0, 1, 2, 3]]),
        None,
    ),
    "hashing": (partial(L.Hashing, 1_000_003), TEXTS, None),
    "hashing, salted": (partial(L.Hashing, 1009, mask_value="", salt=[1, 2]), TEXTS, None),
    "hashing integers": (partial(L.Hashing, 11, output_mode="count"), IDS, None),
    "words": (partial(L.TextVectorization, output_sequence_length=5), TEXTS, SAMPLE),
    "words, unpadded": (partial(L.TextVectorization, 9, "lower", ngrams=2), TEXTS, SAMPLE),
    "characters": (partial(L.TextVectorization, None, None, "character"), TEXTS, SAMPLE),
    "whole texts": (
        partial(L.TextVectorization, None, "strip_punctuation", None),
        TEXTS,
        SAMPLE[:2],
    ),
    "bins": (partial(L.Discretization, [-1.0, 0.0, 0.3]), VALUES, None),
    "quantiles": (partial(L.Discretization, num_bins=7, output_mode="one_hot"), VALUES, VALUES),
}
for mode in MODES:
    rows = TEXTS[:12].reshape(4, 3)
    CASES[f"strings, {mode}"] = (
        partial(L.StringLookup, output_mode=mode, **PADDED),
        rows,
        SAMPLE[:9].reshape(3, 3),
    )
    CASES[f"integers, {mode}"] = (
        partial(L.IntegerLookup, output_mode=mode, **PADDED),
        IDS,
        IDS[:3],
    )
for mode in MODES[1:]:
    layer = partial(L.TextVectorization, output_mode=mode, ngrams=(1, 3), **PADDED)
    CASES[f"words, {mode}"] = (layer, TEXTS, SAMPLE)
for mode in MODES[:3]:
    CASES[f"encoding, {mode}"] = (partial(L.CategoryEncoding, 4, mode), IDS % 4, None)


@pytest.fixture(autouse=True)
def own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    keras.utils.set_random_seed(0)


def alone(layer, x):
    first = keras.Input(x.shape[1:], dtype="string" if x.dtype == object else x.dtype.name)
    return keras.Model(first, layer(first))


def assert_same_outputs(ours, theirs, x):
    actual, expected = ours.predict(x, len(x), verbose=0), theirs(tf.constant(x)).numpy()
    np.testing.assert_allclose(actual, expected, rtol=1e-5 if actual.dtype.kind == "f" else 0)
    ours.save("ours.keras")
    np.testing.assert_allclose(
        keras.saving.load_model("ours.keras")(tf.constant(x)), expected, 1e-5
    )
    again = lockstep.load_model("ours.keras").predict(x, len(x), verbose=0)
    np.testing.assert_array_equal(again, actual)


@pytest.mark.parametrize("name", CASES)
def test_a_layer_gives_what_it_gives_in_keras(name):
    make, x, sample = CASES[name]
    layer = make()
    if sample is not None:
        layer.adapt(sample)
    theirs = alone(layer, x)
    theirs.save("theirs.keras")
    assert_same_outputs(lockstep.load_model("theirs.keras"), theirs, x)


ADAPTED = ["strings", "strings, few", "integers", "words", "characters", "quantiles"]


@pytest.mark.parametrize("name", [*ADAPTED, "strings, count", "words, multi_hot"])
def test_fit_adapts_as_keras_does(name):
    make, x, sample = CASES[name]
    waiting, adapted = make(), make()
    adapted.adapt(sample)
    inner = alone(waiting, x)
    mean = keras.ops.mean(keras.ops.cast(inner.output, "float32"), -1, keepdims=True)
    model = keras.Model(inner.input, L.Dense(1)(L.Flatten()(mean)))
    model.compile("sgd", "mae")
    with pytest.warns(lockstep.LockstepWarning, match="adapted on the training rows"):
        lockstep.fit(model, sample, np.zeros(len(sample)), verbose=0)
    np.testing.assert_allclose(waiting(tf.constant(x)), adapted(tf.constant(x)))


def mixed_model():
    text = keras.Input((1,), dtype="string", name="text")
    user, age = keras.Input((1,), dtype="int64", name="user"), keras.Input((1,), name="age")
    vectorizer = L.TextVectorization(output_sequence_length=4)
    vectorizer.adapt(SAMPLE)
    words = [vectorizer, L.Embedding(40, 3, mask_zero=True), L.GRU(2)]
    bins = L.IntegerLookup(vocabulary=[2, 0], output_mode="one_hot")(
        L.Discretization([0.0, 1.0])(age)
    )
    parts = [
        keras.Sequential([keras.Input((1,), dtype="string"), *words])(text),
        L.Hashing(3, output_mode="one_hot")(text),
        L.Flatten()(L.Embedding(5, 2)(L.Hashing(5)(user))),
        bins,
    ]
    inputs = {"text": text, "user": user, "age": age}
    model = keras.Model(inputs, L.Dense(1)(L.Concatenate()(parts)))
    model.compile(keras.optimizers.SGD(0.1), "mse", run_eagerly=True)
    return model


def test_a_model_of_texts_and_ids_trains_as_in_keras_on_every_placement():
    theirs = mixed_model()
    theirs.save("start.keras")
    x, y = (
        {"text": TEXTS[:12], "user": IDS.reshape(12, 1), "age": normal(12, 1)},
        normal(12, seed=1),
    )
    for start in (0, 7):
        part = slice(start, start + 7)
        theirs.train_on_batch({name: tf.constant(x[name][part]) for name in x}, y[part])
    for placement in [{}, {"replicas": 3}, {"device": "xla-cpu"}]:
        ours = lockstep.load_model("start.keras", **placement)
        ours.fit(x, y, batch_size=7, shuffle=False, verbose=0)
        for actual, expected in zip(ours.get_weights(), theirs.get_weights(), strict=True):
            assert_close(actual, expected, placement)
    assert_close(ours.test_on_batch(x, y), ours.evaluate(x, y, verbose=0))


def test_tokens_that_keras_cannot_save_survive_our_file():
    model = keras.Sequential(
        [keras.Input((1,), dtype="string"), L.StringLookup(), L.Embedding(20, 1)]
    )
    model.compile("sgd", "mse")
    model.save("start.keras")
    ours = lockstep.load_model("start.keras")
    with pytest.raises(lockstep.Error, match="no vocabulary yet"):
        ours.predict(TEXTS, verbose=0)
    with pytest.warns(lockstep.LockstepWarning, match="11 tokens"):
        ours.fit(TEXTS[:12], np.zeros((12, 1, 1)), verbose=0)
    ours.save("out.keras")
    loaded = keras.saving.load_model("out.keras")
    assert set(loaded.layers[0].get_vocabulary(False)) == set(AWKWARD)
    assert_close(loaded(tf.constant(TEXTS)), ours.predict(TEXTS, verbose=0))


def test_a_vocabulary_from_windows_or_none():
    layer = L.StringLookup()
    layer.adapt(SAMPLE)
    theirs = alone(layer, TEXTS)
    theirs.save("theirs.keras")

    def rewritten(change):
        with zipfile.ZipFile("theirs.keras") as old, zipfile.ZipFile("new.keras", "w") as new:
            for name in old.namelist():
                new.writestr(
                    name, change(old.read(name)) if name.endswith(".txt") else old.read(name)
                )
        return lockstep.load_model("new.keras")

    assert_same_outputs(rewritten(lambda text: text.replace(b"\n", b"\r\n")), theirs, TEXTS)
    for change, cause in [
        (lambda text: text + b"\nmore", "lines for"),
        (lambda text: text.replace(b"the cat", b"7"), "twice"),
        (lambda text: text.replace("ï".encode(), b"\xef"), "not UTF-8"),
    ]:
        with pytest.raises(lockstep.Error, match=cause):
            rewritten(change)


def test_mistakes_are_named():
    alone(L.StringLookup(vocabulary=["a"], num_oov_indices=0), TEXTS).save("strict.keras")
    model = lockstep.load_model("strict.keras")
    with pytest.raises(lockstep.Error, match='"b" is not in its vocabulary'):
        model.predict(["a", "b"], verbose=0)
    with pytest.raises(lockstep.Error, match="expected text, got"):
        model.predict([1, 2], verbose=0)
    with pytest.raises(TypeError, match="holds texts, but also nan"):
        model.predict(["a", float("nan")], verbose=0)
