import itertools
import threading

import keras
import numpy as np
import pandas
import pytest
from keras import layers
from small_models import Rows, X, Y, batches, expect_trained_on, fit, line

import lockstep


def test_nested_inputs_and_outputs_keep_their_nesting_and_dtypes():
    class Nested(keras.Model):
        def call(self, inputs):
            assert inputs["pair"][1].dtype == "uint8" and inputs["none"] is None
            return {"a": inputs["pair"][0] * 2, "b": [inputs["pair"][1], inputs["flag"]]}

    small = np.arange(22, dtype="uint8")
    inputs = {"pair": (X.astype("float64"), small), "flag": Y > 0, "none": None}
    outputs = Nested().predict(inputs, batch_size=8, verbose=0)
    for got, wanted in zip(keras.tree.flatten(outputs), [X * 2, small, Y > 0], strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_sample_and_class_weights():
    labels = (Y > 0).astype("int64")
    squares = (X.sum(1, keepdims=True) - labels) ** 2
    weights = np.where(labels[:, 0], 3.0, 0.5)
    wanted = [pytest.approx(np.mean(squares[:, 0] * weights))]
    assert fit(line(), X, labels, sample_weight=weights)["loss"] == wanted
    assert fit(line(), X, labels, class_weight={0: 0.5, 1: 3})["loss"] == wanted


@pytest.mark.parametrize("options", [{}, {"workers": 2}, {"workers": 2, "use_multiprocessing": 1}])
def test_a_py_dataset_gets_its_hooks_once_an_epoch(options):
    model, rows = line(), Rows(**options)
    fit(model, rows, epochs=2, validation_data=Rows())
    expect_trained_on(model, batches() * 2)
    assert rows.events == ["begin", "end"] * 2


def test_steps_per_epoch_carry_on_through_the_data():
    for source in (Rows(), (batch for batch in itertools.cycle(batches()))):
        model = line()
        assert len(fit(model, source, epochs=4, steps_per_epoch=2)["loss"]) == 4
        expect_trained_on(model, (batches() * 3)[:8])


def test_a_generator_is_read_on_another_thread_and_its_error_leaves_fit():
    def failing():
        yield from batches()
        threads.append(threading.current_thread())
        raise KeyError("from the generator")

    threads = []
    with pytest.raises(KeyError, match="from the generator"):
        fit(line(), failing())
    assert threads != [threading.current_thread()] and len(threads) == 1


def test_a_generator_that_ends_is_not_replayed():
    model = line()
    with pytest.warns(lockstep.LockstepWarning, match="ran out after 3 batches"):
        fit(model, (batch for batch in batches()), epochs=2)
    expect_trained_on(model, batches())


def test_shuffling_follows_the_seed_of_keras():
    def trained(seed):
        keras.utils.set_random_seed(seed)
        model = line()
        fit(model, shuffle=True, epochs=2)
        return model.get_weights()[0].tobytes()

    assert trained(1) == trained(1) != trained(2)


def test_bad_data_is_refused():
    model = keras.Sequential([keras.Input((), dtype="int32"), layers.Embedding(4, 2)])
    with pytest.raises(ValueError, match="the data is empty"):
        model.predict(np.zeros(0), verbose=0)
    with pytest.raises(ValueError, match="tf.data pipeline"):
        model.predict((batch for batch in [(np.array(["a"]),)]), verbose=0)
    with pytest.raises(lockstep.Error, match="4294967297"):
        model.predict(np.array([2**32 + 1]), verbose=0)


def test_data_frames():
    model = line()
    fit(model, pandas.DataFrame(X), pandas.Series(Y[:, 0]), batch_size=8)
    expect_trained_on(model, batches())
