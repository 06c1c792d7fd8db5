"""Hooks into `fit`, `evaluate` and `predict`, and the callbacks that come with the engine."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Literal

from lockstep import _native
from lockstep._arguments import Logs, Path
from lockstep._hooks import CheckpointRequest
from lockstep._model import Model

Mode = Literal["auto", "min", "max"]
Hook = Callable[[Logs], object]
#: It also gets the number of the epoch or the batch.
IndexedHook = Callable[[int, Logs], object]


class Callback:
    """The base of your own callbacks. Overriding a batch hook makes each step a call of its own."""

    model: Model
    params: dict[str, Any]
    # Keras's CallbackList would otherwise look for hooks by their old names.
    async_safe = True

    def set_model(self, model: Model) -> None:
        self.model = model

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params

    def get_state(self) -> Any:
        """What a checkpoint keeps of this callback: anything that `json.dumps` takes."""

    def set_state(self, state: Any) -> None:
        """Takes that back when a run resumes, after `on_train_begin`."""

    def on_train_begin(self, logs: Logs) -> None: ...
    def on_train_end(self, logs: Logs) -> None: ...
    def on_epoch_begin(self, epoch: int, logs: Logs) -> None: ...
    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        """Numbers that it adds to `logs` reach later callbacks and the history."""

    def on_test_begin(self, logs: Logs) -> None: ...
    def on_test_end(self, logs: Logs) -> None: ...
    def on_predict_begin(self, logs: Logs) -> None: ...
    def on_predict_end(self, logs: Logs) -> None: ...
    def on_train_batch_begin(self, batch: int, logs: Logs) -> None: ...
    def on_train_batch_end(self, batch: int, logs: Logs) -> None: ...
    def on_test_batch_begin(self, batch: int, logs: Logs) -> None: ...
    def on_test_batch_end(self, batch: int, logs: Logs) -> None: ...
    def on_predict_batch_begin(self, batch: int, logs: Logs) -> None: ...
    def on_predict_batch_end(self, batch: int, logs: Logs) -> None: ...


class LambdaCallback(Callback):
    """Takes hooks by name: `LambdaCallback(on_epoch_end=lambda epoch, logs: print(logs))`."""

    def __init__(
        self,
        on_epoch_begin: IndexedHook | None = None,
        on_epoch_end: IndexedHook | None = None,
        on_train_begin: Hook | None = None,
        on_train_end: Hook | None = None,
        on_train_batch_begin: IndexedHook | None = None,
        on_train_batch_end: IndexedHook | None = None,
        *,
        on_test_begin: Hook | None = None,
        on_test_end: Hook | None = None,
        on_test_batch_begin: IndexedHook | None = None,
        on_test_batch_end: IndexedHook | None = None,
        on_predict_begin: Hook | None = None,
        on_predict_end: Hook | None = None,
        on_predict_batch_begin: IndexedHook | None = None,
        on_predict_batch_end: IndexedHook | None = None,
    ) -> None:
        for name, hook in dict(locals()).items():
            if name.startswith("on_") and hook is not None:
                setattr(self, name, hook)


class LearningRateScheduler(Callback):
    """Sets the rate to `schedule(epoch, learning_rate)` before each epoch, and logs it."""

    def __init__(self, schedule: Callable[[int, float], float]) -> None:
        self.schedule = schedule

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        optimizer = self.model.optimizer
        optimizer.learning_rate = self.schedule(epoch, optimizer.learning_rate)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        logs["learning_rate"] = self.model.optimizer.learning_rate


class Resumable(CheckpointRequest, Callback):
    """Saves checkpoints in `model_dir`, local or gs://, and resumes from the newest, bit for bit.

    It saves after each epoch or every `checkpoint_every` steps, and on SIGINT and SIGTERM.
    """

    def __init__(
        self, model_dir: Path, checkpoint_every: int | None = None, keep_checkpoints: int = 3
    ) -> None:
        if not os.fspath(model_dir):
            raise ValueError("model_dir must not be empty")
        self.model_dir = model_dir
        self.checkpoint_every, self.keep_checkpoints = checkpoint_every, keep_checkpoints

    def set_model(self, model: Model) -> None:
        # Our own loops never call this.
        raise ValueError(
            "Resumable must be in the list of callbacks of a fit that runs on Lockstep; call "
            "lockstep.use_as_keras_backend() before importing keras"
        )


class EarlyStopping(_native.EarlyStopping):
    """Stops after `patience` scores in a row that are no better than the best.

    It has the properties `best`, `best_epoch` and `stopped_epoch`.
    """

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: int = 0,
        mode: Mode = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        super().__init__(
            monitor=monitor,
            min_delta=min_delta,
            patience=patience,
            verbose=int(verbose),
            mode=mode,
            baseline=baseline,
            restore_best_weights=bool(restore_best_weights),
            start_from_epoch=start_from_epoch,
        )


class ModelCheckpoint(_native.ModelCheckpoint):
    """Saves the model. `filepath` may hold "{epoch:02d}", "{batch}" or a log's name."""

    def __init__(
        self,
        filepath: Path,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        save_weights_only: bool = False,
        mode: Mode = "auto",
        save_freq: int | Literal["epoch"] = "epoch",
        initial_value_threshold: float | None = None,
    ) -> None:
        super().__init__(
            filepath=os.fsencode(filepath),
            monitor=monitor,
            verbose=int(verbose),
            save_best_only=bool(save_best_only),
            save_weights_only=bool(save_weights_only),
            mode=mode,
            save_freq=0 if save_freq == "epoch" else save_freq,
            initial_value_threshold=initial_value_threshold,
        )


class ReduceLROnPlateau(_native.ReduceLROnPlateau):
    """Multiplies the learning rate by `factor` when the score stalls."""

    def __init__(
        self,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 0,
        mode: Mode = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(
            monitor=monitor,
            factor=factor,
            patience=patience,
            verbose=int(verbose),
            mode=mode,
            min_delta=min_delta,
            cooldown=cooldown,
            min_lr=min_lr,
        )


class CSVLogger(_native.CSVLogger):
    """Writes a row for each epoch."""

    def __init__(self, filename: Path, separator: str = ",", append: bool = False) -> None:
        super().__init__(filename=os.fsencode(filename), separator=separator, append=bool(append))


class TensorBoard(_native.TensorBoard):
    """Writes the logs as scalars, after each epoch and every `update_freq` steps."""

    def __init__(
        self, log_dir: Path = "logs", *, update_freq: int | Literal["epoch", "batch"] = "epoch"
    ) -> None:
        steps = 0 if update_freq == "epoch" else 1 if update_freq == "batch" else update_freq
        super().__init__(log_dir=os.fsencode(log_dir), update_freq=steps)


class PlotCurves(_native.PlotCurves):
    """Draws an SVG of the training and validation curves after each epoch, and marks the best."""

    def __init__(self, filename: Path) -> None:
        super().__init__(filename=os.fsencode(filename))


class TerminateOnNaN(_native.TerminateOnNaN):
    """Ends training with a warning, rather than an error, when the loss turns NaN or infinite."""
