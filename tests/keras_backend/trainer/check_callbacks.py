import csv
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import callbacks, layers
from small_models import X, Y, batches, by_hand, expect_trained_on, fit, line

import lockstep
from lockstep._strategy import current_strategy
from lockstep.callbacks import Resumable


class Failure(Exception):
    pass


def failing_in(wanted):
    def fail(epoch, logs):
        if epoch == wanted:
            raise Failure

    return callbacks.LambdaCallback(on_epoch_begin=fail)


def test_a_batch_hook_sees_each_step_and_the_real_model():
    class Watching(callbacks.Callback):
        def on_batch_end(self, batch, logs):
            expect_trained_on(self.model, batches()[: batch + 1])
            losses.append(logs["loss"])
            self.model.stop_training = batch == 1

    losses = []
    assert len(fit(line(), epochs=3, callbacks=[Watching()])["loss"]) == 1
    np.testing.assert_allclose(losses, [by_hand(batches()[:n])[1] for n in (1, 2)], rtol=1e-5)


def test_without_batch_hooks_an_epoch_is_one_call(capsys):
    given = [callbacks.ModelCheckpoint("m.keras"), callbacks.TerminateOnNaN()]
    given += [callbacks.CSVLogger("log.csv"), callbacks.BackupAndRestore("backup")]
    fit(line(), batch_size=2, epochs=2, verbose=1, callbacks=given)
    assert current_strategy().executions() == 2
    assert "11/11" in capsys.readouterr().out
    expect_trained_on(keras.saving.load_model("m.keras"), batches(2) * 2)


def test_hooks_end_an_evaluation_and_a_prediction():
    class Stopping(callbacks.Callback):
        def on_test_batch_end(self, batch, logs):
            self.model.stop_evaluating = True

        def on_predict_batch_end(self, batch, logs):
            self.model.stop_predicting = len(logs["outputs"]) == 4

    options = {"batch_size": 4, "verbose": 0, "callbacks": [Stopping()]}
    assert line().evaluate(X, Y, **options) == pytest.approx(by_hand(batches(4)[:1])[1])
    assert line().predict(X, **options).shape == (4, 1)


def test_terminate_on_nan_keeps_the_weights_from_before():
    model, y = line(), np.where(np.arange(22)[:, None] == 20, np.nan, Y)
    fit(model, X, y, batch_size=8, epochs=2, callbacks=[callbacks.TerminateOnNaN()])
    expect_trained_on(model, batches()[:2])


def test_backup_and_restore():
    with pytest.raises(Failure):
        fit(line(), epochs=3, callbacks=[callbacks.BackupAndRestore("backup"), failing_in(2)])
    model = line()
    assert len(fit(model, epochs=3, callbacks=[callbacks.BackupAndRestore("backup")])["loss"]) == 1
    expect_trained_on(model, batches() * 3)


class Reshuffled(keras.utils.PyDataset):
    def __init__(self):
        super().__init__()
        self.order, self.rng = np.arange(22), np.random.default_rng(0)

    def __len__(self):
        return 3

    def __getitem__(self, index):
        rows = self.order[8 * index :][:8]
        return X[rows], Y[rows]

    def on_epoch_end(self):
        self.rng.shuffle(self.order)


SOURCES = {
    "arrays": lambda: ((X, Y), {"batch_size": 8, "shuffle": True}),
    "dataset": lambda: ((Reshuffled(),), {"shuffle": True}),
    "dataset in steps": lambda: ((Reshuffled(),), {"shuffle": True, "steps_per_epoch": 4}),
    "generator": lambda: (((batch for batch in batches() * 9),), {"steps_per_epoch": 4}),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("every", [None, 2])
def test_a_resumed_run_ends_as_an_unbroken_one(source, every):
    def run(folder, failing_epoch=None):
        keras.utils.set_random_seed(3)
        model = keras.Sequential([layers.Dense(4), layers.Dropout(0.3), layers.Dense(1)])
        model.compile(keras.optimizers.Adam(0.3), "mse", metrics=["mae"])
        given = [
            Resumable(folder, every),
            callbacks.ReduceLROnPlateau(patience=2, min_delta=9),
            callbacks.CSVLogger(f"{folder}.csv"),
            failing_in(failing_epoch),
        ]
        data, options = SOURCES[source]()
        history = fit(model, *data, **options, epochs=5, validation_data=(X, Y), callbacks=given)
        rows = list(csv.reader(Path(f"{folder}.csv").read_text().splitlines()))
        return history, rows, [weight.tobytes() for weight in model.get_weights()]

    for epoch in (1, 2, 4):
        with pytest.raises(Failure):
            run("broken", epoch)
    assert run("broken") == run("whole") == run("whole")


def test_a_checkpoint_of_another_run_is_refused():
    fit(line(), callbacks=[Resumable("run")])
    other = line()
    other.compile(keras.optimizers.SGD(0.1, nesterov=True), "mse")
    with pytest.raises(lockstep.Error, match="nesterov: was False, is now True"):
        fit(other, epochs=2, callbacks=[Resumable("run")])
    with pytest.raises(ValueError, match="run_eagerly=False"):
        fit(line(run_eagerly=True), callbacks=[Resumable("run")])
