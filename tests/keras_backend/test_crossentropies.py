"""Cross-entropies use the logits, and labels and ids out of range fail."""

import keras
import numpy as np
import pytest
from keras import layers, losses, ops
from second_keras import runs_on_lockstep

import lockstep

SURE = np.array([[60, -60, 0], [-40, 40, 0]], "float32")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("activation", "loss", "labels", "expected"),
    [
        ("softmax", "SparseCategoricalCrossentropy", [1, 0], 100),
        ("softmax", "CategoricalCrossentropy", [[0, 1, 0], [1, 0, 0]], 100),
        ("softmax", "BinaryCrossentropy", [[0, 1, 0], [1, 0, 0]], 50),
        ("sigmoid", "BinaryCrossentropy", [[0, 1, 0], [1, 0, 0]], (100 + np.log(2)) / 3),
        ("sigmoid", "SparseCategoricalCrossentropy", [1, 0], 50 + np.log(1.5)),
    ],
)
@runs_on_lockstep
def test_a_model_that_is_sure_and_wrong_still_learns(activation, loss, labels, expected, dtype):
    def cost(logits):
        probabilities = layers.Activation(activation, dtype=dtype)(logits)
        return getattr(losses, loss)()(np.array(labels), probabilities)

    assert float(cost(SURE)) == pytest.approx(expected, rel=1e-5)
    assert np.asarray(ops.grad(cost)(SURE))[0, 1] < -0.1


@runs_on_lockstep
def test_the_logits_survive_a_squeeze_and_an_ignored_class():
    steps = ops.sigmoid(SURE[:, :2, None])
    assert float(losses.BinaryCrossentropy()(1 - np.eye(2), steps)) == pytest.approx(50)
    ignoring = losses.SparseCategoricalCrossentropy(ignore_class=-1)
    assert float(ignoring(np.array([1, -1]), ops.softmax(SURE))) == pytest.approx(120)


@runs_on_lockstep
def test_a_softmax_along_another_axis_gives_plain_probabilities():
    p = ops.softmax(SURE / 50, axis=0)
    expected = -np.log(np.asarray(p)[:, 0] / np.asarray(p).sum(1))
    np.testing.assert_allclose(ops.sparse_categorical_crossentropy([0, 0], p), expected, 1e-5)


@pytest.mark.parametrize(
    ("label", "message"),
    [(3, "label 3 .* 0 to 2"), (-2, "label -2 .* 0 to 2"), (0.5, "label 0.5 is not")],
)
@runs_on_lockstep
def test_a_label_out_of_range_fails_the_step(label, message):
    model = keras.Sequential([keras.Input((3,)), layers.Dense(3)])
    model.compile("sgd", losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1))
    model.fit(SURE, np.array([-1, 2]), verbose=0)
    with pytest.raises(lockstep.Error, match=message):
        model.fit(SURE, np.array([-1, label]), verbose=0)


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
@runs_on_lockstep
def test_a_masked_label_may_be_anything(policy):
    embedding = layers.Embedding(4, 3, mask_zero=True, dtype=policy)
    loss = losses.SparseCategoricalCrossentropy(from_logits=True)
    logits = embedding(np.array([[2, 0]]))
    assert float(loss(np.array([[1, -100]]), logits)) == float(loss(np.array([[1, 0]]), logits))


@pytest.mark.parametrize("wrong", [5, -1])
@runs_on_lockstep
def test_an_id_out_of_range_fails_the_step(wrong):
    model = keras.Sequential([keras.Input((2,), dtype="int32"), layers.Embedding(5, 1)])
    model.compile("sgd", "mse")
    with pytest.raises(lockstep.Error, match=f" {wrong} .* 4"):
        model.fit(np.array([[0, wrong]]), np.zeros((1, 2, 1)), verbose=0)


@runs_on_lockstep
def test_a_ctc_label_out_of_range_fails_unless_it_is_padding():
    scores = np.zeros((1, 4, 3), "float32")
    assert np.isfinite(ops.ctc_loss([[1, 7]], scores, [1], [4])).all()
    with pytest.raises(lockstep.Error, match="label 7 .* 0 to 2"):
        ops.ctc_loss([[1, 7]], scores, [2], [4])
