"""The Python package's Model, against Keras."""

import re

import keras
import ml_dtypes
import numpy as np
import pytest
from harness import assert_close, assert_same_variables, normal
from keras import layers
from small_model import X, Y, classifier, saved_classifier

import lockstep


def assert_same_history(ours, theirs):
    assert ours.history.keys() == theirs.history.keys()
    assert ours.epoch == theirs.epoch
    for name, values in theirs.history.items():
        assert_close(ours.history[name], values, name)


@pytest.mark.parametrize("placement", [{"replicas": 3}, {"device": "xla-cpu"}])
def test_a_file_trains_evaluates_predicts_and_saves_as_in_keras(tmp_path, placement):
    expected = keras.saving.load_model(saved_classifier(tmp_path))
    model = lockstep.load_model(tmp_path / "model.keras", **placement)
    assert model.device == placement.get("device", "cpu")
    assert model.replicas == placement.get("replicas", 1)
    options = dict(
        batch_size=8,
        epochs=np.int64(5),
        initial_epoch=1,
        shuffle=False,
        class_weight={np.int64(0): 2, 1: 0.5, 2: 1},
        validation_data=(X[:8], Y[:8]),
        validation_batch_size=4,
        validation_freq=[2, 5],
        verbose=0,
    )
    history = model.fit(X, Y, **options)
    assert_same_history(history, expected.fit(X, Y, **options | {"epochs": 5}))
    assert (history.epochs_of("val_loss"), history.steps) == ([1, 4], 12)
    assert_close(model.evaluate(X, Y), expected.evaluate(X, Y))
    assert_close(model.predict(X), expected.predict(X))
    assert_close(model.train_on_batch(X[:8], Y[:8])[0], expected.evaluate(X[:8], Y[:8])[0])
    expected.train_on_batch(X[:8], Y[:8])
    model.save(tmp_path / "trained.keras")
    assert_same_variables(keras.saving.load_model(tmp_path / "trained.keras"), expected)
    with pytest.raises(FileExistsError):
        model.save(tmp_path / "trained.keras", overwrite=False)


@pytest.mark.parametrize("named", [False, True])
def test_compile_and_several_inputs_and_outputs(named):
    def pack(names, *items):
        return dict(zip(names, items, strict=True)) if named else list(items)

    b, a = keras.Input((2,), name="b"), keras.Input((3,), name="a")
    both = layers.Concatenate()([b, a])
    outputs = pack("qp", layers.Dense(1, name="q")(both), layers.Dense(2, name="p")(both))
    expected = keras.Model(pack("ba", b, a), outputs)
    model = lockstep.from_keras(expected)
    schedule = keras.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5)
    settings = dict(
        optimizer=keras.optimizers.SGD(schedule, momentum=0.5),
        loss=pack("qp", keras.losses.Huber(0.3), keras.losses.mean_absolute_error),
        loss_weights=pack("qp", 1.0, 0.25),
        metrics=pack("qp", ["mae"], [keras.metrics.RootMeanSquaredError()]),
    )
    model.compile(**settings, replicas=2)
    expected.compile(**settings)
    x, y = pack("ba", normal(8, 2), normal(8, 3)), pack("qp", normal(8, 1), normal(8, 2, seed=1))
    options = dict(batch_size=4, epochs=2, shuffle=False, verbose=0)
    assert_same_history(model.fit(x, y, **options), expected.fit(x, y, **options))
    assert_close(model.evaluate(x, y), expected.evaluate(x, y))
    keras.tree.map_structure(assert_close, model.predict(x), expected.predict(x))
    model.compile(lockstep.optimizers.Adam(0.5, beta_1=0.25), "mse")
    assert (model.replicas, model.optimizer.learning_rate) == (2, 0.5)
    assert model.optimizer.get_config()["beta_1"] == 0.25


def test_arrays_of_any_dtype_and_order():
    model = lockstep.from_keras(classifier())
    x = np.arange(12, dtype="float32").reshape(3, 4) % 2
    expected = model.predict(x, verbose=0)
    dtypes = "? i1 u2 >i4 u8 f2 >f4 f8 g O".split() + [ml_dtypes.bfloat16]
    frozen = np.frombuffer(b"\0" + x.tobytes(), "float32", offset=1).reshape(3, 4)
    strided = np.repeat(x, 2, axis=1)[:, ::2]
    forms = [np.asfortranarray(x), strided, frozen, x.tolist(), [x], keras.ops.array(x)]
    for form in [*map(x.astype, dtypes), *forms]:
        np.testing.assert_array_equal(model.predict(form, verbose=0), expected)


def test_mistakes_are_named():
    model = lockstep.from_keras(classifier())
    before = model.get_weights()
    mistakes = [
        (TypeError, "epochs cannot be 1.5", lambda: model.fit(X, Y, epochs=1.5)),
        (TypeError, "x must hold real numbers", lambda: model.fit(X.astype(str), Y)),
        (TypeError, "y must hold real numbers", lambda: model.fit(X, Y * 1j)),
        (TypeError, "brings its own y", lambda: model.fit(iter([X]), Y)),
        (TypeError, "validation_data must be", lambda: model.fit(X, Y, validation_data=X)),
        (TypeError, "is not a callback", lambda: model.fit(X, Y, callbacks=[print])),
        (TypeError, "is Python code", lambda: model.compile(loss=lambda a, b: a - b)),
        (TypeError, "'devise'", lambda: model.compile(devise="tpu")),
        (lockstep.Error, "unknown device", lambda: model.compile(device="abacus")),
        (lockstep.Error, "abacus", lambda: model.compile("abacus")),
        (lockstep.Error, "3)", lambda: model.fit(X[:, :3], Y)),
        (lockstep.Error, "empty", lambda: model.fit(X[:0], Y[:0])),
        (lockstep.Error, "missing\\xff.keras", lambda: lockstep.load_model("missing\udcff.keras")),
    ]
    for kind, words, mistake in mistakes:
        with pytest.raises(kind, match=re.escape(words)):
            mistake()
    np.testing.assert_equal(model.get_weights(), before)
    assert model.fit(X, Y, verbose=0).steps == 1


def test_progress_and_warnings_reach_python(capsys):
    model = lockstep.from_keras(classifier())
    model.fit(X, Y, epochs=2)
    model.summary()
    assert re.search(r"Epoch 2/2 .* loss: .*Dense", capsys.readouterr().out, re.DOTALL)
    with pytest.warns(lockstep.LockstepWarning, match="NaN") as caught:
        model.fit(X * np.nan, Y, callbacks=[lockstep.callbacks.TerminateOnNaN()])
    assert caught[0].filename == __file__


def test_a_live_model_gets_its_weights_and_optimizer_state_back():
    def make():
        inner = keras.Sequential([layers.Dense(5, "tanh"), layers.BatchNormalization()])
        model = keras.Sequential([layers.Dense(4, trainable=False), inner, layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.01, momentum=0.5), keras.losses.Huber(0.2))
        return model

    live, expected = make(), make()
    # This builds it.
    lockstep.fit(live, X, Y, epochs=0)
    expected.build(X.shape)
    expected.set_weights(live.get_weights())
    options = dict(batch_size=11, shuffle=False, verbose=0)
    lockstep.fit(live, X, Y, epochs=2, replicas=2, **options)
    live.fit(X, Y, **options)
    history = lockstep.fit(live, X, Y, **options)
    assert_close(
        history.history["loss"], expected.fit(X, Y, epochs=4, **options).history["loss"][3:]
    )
    assert_same_variables(live, expected)


def test_a_live_model_keeps_its_progress_after_an_error():
    live = classifier()
    failing = lockstep.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: 1 / (1 - epoch))
    with pytest.raises(ZeroDivisionError):
        lockstep.fit(live, X, Y, epochs=5, callbacks=[failing], verbose=0)
    assert int(live.optimizer.iterations) == 2

    odd = keras.Sequential([keras.Input((4,)), layers.Lambda(lambda x: x)], name="odd")
    with pytest.raises(lockstep.Error, match=r'(?s)the model "odd".*Lambda'):
        lockstep.fit(odd, X, X)


def test_a_loss_of_the_users_is_not_taken_for_its_namesake():
    def mse(y_true, y_pred):
        return 2 * y_pred

    live = classifier()
    live.compile("sgd", mse)
    with pytest.warns(match="is Python code"), pytest.raises(lockstep.Error, match="no loss"):
        lockstep.fit(live, X, X[:, :3])


def test_tune_changes_nothing_and_its_advice_trains():
    x = normal(512, 4)
    y = x[:, :3].argmax(axis=1)
    model = lockstep.from_keras(classifier())
    before = model.get_weights()
    advice = lockstep.tune(model, x, y, batch_sizes=[16], trial_steps=30)
    np.testing.assert_equal(model.get_weights(), before)
    assert advice.batch_size == advice.measurements["speeds"][0]["batch_size"] == 16
    assert advice.reasons[0].split()[:4] == "A batch of 16".split()
    model.optimizer = model.optimizer.with_learning_rate(advice.learning_rate, advice.warmup_steps)
    assert model.fit(x, y, advice.batch_size, 3, verbose=0).history["accuracy"][-1] > 0.85
    assert lockstep.scale_learning_rate(0.1, 8, 32, "square_root") == pytest.approx(0.2)
