"""Callbacks of the Python package."""

import csv

import keras
import numpy as np
import pytest
from harness import assert_close
from small_model import X, Y, classifier, saved_classifier

import lockstep
from lockstep import callbacks

HOOKS = [name for name in vars(lockstep.Callback) if name.startswith("on_")]


def recorder(base, calls):
    def hook(name):
        return lambda self, *given, **named: calls.append(
            (name, [a for a in given if type(a) is int])
        )

    return type("Recorder", (base,), {name: hook(name) for name in HOOKS})()


def test_hooks_come_in_the_order_of_keras():
    def record(model, base):
        calls = []
        options = dict(batch_size=11, verbose=0, callbacks=[recorder(base, calls)])
        model.fit(X, Y, epochs=2, validation_data=(X, Y), **options)
        model.evaluate(X, Y, **options)
        model.predict(X, **options)
        return calls

    expected = record(classifier(), keras.callbacks.Callback)
    for base in (lockstep.Callback, keras.callbacks.Callback):
        assert record(lockstep.from_keras(classifier()), base) == expected


def test_a_callback_stops_training_adds_logs_and_uses_the_model():
    class Stopper(lockstep.Callback):
        def on_train_batch_end(self, batch, logs):
            self.model.stop_training = self.model.optimizer.iterations == 5

        def on_epoch_end(self, epoch, logs):
            logs["again"] = np.float32(self.model.evaluate(X, Y, verbose=0)[0])
            logs["note"] = "not a number"

    model, stopper = lockstep.from_keras(classifier()), Stopper()
    history = model.fit(X, Y, 8, epochs=9, validation_data=(X, Y), callbacks=[stopper], verbose=0)
    assert (history.steps, history.epoch) == (5, [0, 1])
    assert_close(history.history["again"], history.history["val_loss"])
    assert stopper.params == {"verbose": 0, "epochs": 9, "steps": 3}
    assert model.fit(X, Y, 8, verbose=0).steps == 3


@pytest.mark.parametrize("hook", ["on_train_begin", "on_train_batch_end", "on_test_batch_begin"])
def test_an_exception_passes_through(hook):
    error = KeyError("mine")

    def fail(*_):
        raise error

    model = lockstep.from_keras(classifier())
    with pytest.raises(KeyError) as caught:
        model.fit(X, Y, validation_split=0.5, callbacks=[callbacks.LambdaCallback(**{hook: fail})])
    assert caught.value is error
    assert model.fit(X, Y, verbose=0).steps == 1


@pytest.mark.parametrize("source", [callbacks, keras.callbacks], ids=["ours", "keras"])
def test_built_in_callbacks_act_as_in_keras(tmp_path, source):
    def run(model, source, folder):
        folder.mkdir()
        listed = [
            source.LearningRateScheduler(lambda epoch, rate: rate * 1.5),
            source.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=9),
            source.EarlyStopping(patience=2, min_delta=9, restore_best_weights=True),
            source.ModelCheckpoint(folder / "{epoch}.weights.h5", save_weights_only=True),
            source.CSVLogger(folder / "log.csv", separator=";"),
        ]
        options = dict(validation_data=(X, Y), shuffle=False, callbacks=listed, verbose=0)
        model.fit(X, Y, epochs=9, **options)
        rows = csv.DictReader((folder / "log.csv").read_text().splitlines(), delimiter=";")
        numbers = [[float(row["loss"]), float(row["learning_rate"])] for row in rows]
        return sorted(file.name for file in folder.iterdir()), numbers, model.get_weights()

    expected = classifier("sgd")
    files, *numbers = run(lockstep.from_keras(expected), source, tmp_path / "ours")
    expected_files, *expected_numbers = run(expected, keras.callbacks, tmp_path / "keras")
    assert files == expected_files
    keras.tree.map_structure(assert_close, numbers, expected_numbers)


def test_curves_and_tensorboard_are_written(tmp_path):
    listed = [callbacks.PlotCurves(tmp_path / "curves.svg"), callbacks.TensorBoard(tmp_path)]
    lockstep.from_keras(classifier()).fit(X, Y, callbacks=listed, verbose=0)
    assert "accuracy" in (tmp_path / "curves.svg").read_text()
    assert len(list(tmp_path.glob("train/*tfevents*"))) == 1


def test_a_run_resumes_with_the_state_of_its_callbacks(tmp_path):
    class Counter(lockstep.Callback):
        def __init__(self, fail_at=None):
            self.steps, self.fail_at = 0, fail_at

        def on_train_batch_end(self, batch, logs):
            self.steps += 1
            if self.steps == self.fail_at:
                raise InterruptedError

        def get_state(self):
            return self.steps

        def set_state(self, state):
            self.steps = state

    def run(counter, **options):
        lockstep.set_random_seed(3)
        model = lockstep.load_model(path)
        history = model.fit(X, Y, 4, 3, callbacks=[counter], verbose=0, **options)
        return model.get_weights(), history.history, counter.steps

    path, options = saved_classifier(tmp_path), dict(model_dir=tmp_path, checkpoint_every=4)
    with pytest.raises(InterruptedError):
        run(Counter(fail_at=10), **options)
    # It would fail again if it counted from 0.
    np.testing.assert_equal(run(Counter(fail_at=2), **options), run(Counter()))


def test_the_callbacks_of_keras_resume_in_any_order(tmp_path):
    def run(folder, *more, order=1):
        def fail(epoch, logs):
            if epoch in more:
                raise InterruptedError

        own = keras.callbacks
        listed = [
            own.EarlyStopping("loss", min_delta=9, patience=4, restore_best_weights=True),
            own.ReduceLROnPlateau("loss", factor=0.5, patience=3, min_delta=9),
            own.CSVLogger(tmp_path / f"{folder}.csv"),
        ][::order]
        lockstep.set_random_seed(3)
        model = lockstep.load_model(path)
        listed.append(callbacks.LambdaCallback(on_epoch_begin=fail))
        history = model.fit(X, Y, epochs=9, callbacks=listed, model_dir=folder, verbose=0)
        rows = csv.DictReader((tmp_path / f"{folder}.csv").read_text().splitlines())
        return model.get_weights(), history.history, [row["loss"] for row in rows]

    path = saved_classifier(tmp_path)
    with pytest.raises(InterruptedError):
        run("broken", 2)
    np.testing.assert_equal(run("broken", order=-1), run("whole"))


def test_a_state_that_cannot_be_kept_is_named(tmp_path):
    class Forgetful(lockstep.Callback):
        def __init__(self):
            self.limit, self.losses = 3, []

        def on_epoch_end(self, epoch, logs):
            self.losses.append(logs["loss"])

    class OneWay(lockstep.Callback):
        def get_state(self):
            return 1

    def run(epochs, callback):
        model = lockstep.load_model(path)
        model.fit(X, Y, epochs=epochs, callbacks=[callback], model_dir="run", verbose=0)

    path = saved_classifier(tmp_path)
    with pytest.raises(TypeError, match="no set_state"):
        run(1, OneWay())
    run(1, Forgetful())
    with pytest.warns(lockstep.LockstepWarning, match="Forgetful resumes without losses;"):
        run(2, Forgetful())
