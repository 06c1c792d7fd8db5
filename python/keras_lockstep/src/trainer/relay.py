"""Passes the events of the engine's loop on to Keras's callbacks."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from keras.src import callbacks as keras_callbacks
from keras.src import tree
from keras.src.utils import io_utils
from keras.src.utils.python_utils import pythonify_logs

from keras_lockstep.src.trainer.engine import Engine, Phase
from lockstep import _native
from lockstep._arguments import Array, Logs, is_from_keras
from lockstep._hooks import own_method
from lockstep.callbacks import Resumable


class Stopped(Exception):
    """A callback has ended an evaluation or a prediction."""


def _is_idle_between_epochs(callback: Any) -> bool:
    """Whether the batch hooks that it has from Keras can do with many steps at a time."""
    if isinstance(callback, keras_callbacks.TensorBoard):
        return callback.update_freq == "epoch" and not callback._should_trace
    if isinstance(callback, keras_callbacks.ModelCheckpoint | keras_callbacks.BackupAndRestore):
        return bool(callback.save_freq == "epoch")
    return isinstance(callback, keras_callbacks.ProgbarLogger | keras_callbacks.TerminateOnNaN)


def _watches_steps(callback: Any, phase: Phase) -> bool:
    prefixes = [f"on_{phase.word}_batch", *(["on_batch"] if phase == Phase.TRAIN else [])]
    hooks = [
        own_method(callback, f"{prefix}_{end}") for prefix in prefixes for end in ("begin", "end")
    ]
    is_idle = _is_idle_between_epochs(callback)
    return any(hook and not (is_idle and is_from_keras(hook)) for hook in hooks)


def _without_writing(callback: Any, model: Any) -> Any:
    """For hosts other than the chief."""
    if isinstance(callback, keras_callbacks.BackupAndRestore):
        callback.set_model(model)
        return keras_callbacks.LambdaCallback(on_train_begin=callback.on_train_begin)
    writers = ("ModelCheckpoint", "CSVLogger", "TensorBoard", "RemoteMonitor", "ProgbarLogger")
    is_writer = isinstance(callback, tuple(getattr(keras_callbacks, name) for name in writers))
    return keras_callbacks.Callback() if is_writer else callback


class Relay:
    """One call of `fit`, `evaluate` or `predict`. python/native/relay.cpp calls it."""

    def __init__(self, model: Any, engine: Engine, phase: Phase, given: Any, **params: Any) -> None:
        self._model, self._engine, self._phase = model, engine, phase
        is_list = isinstance(given, keras_callbacks.CallbackList)
        listed: Iterable[Any] = given.callbacks if is_list else tree.flatten(given or [])
        self.resumables = [item for item in listed if isinstance(item, Resumable)]
        self._built_in = [item for item in listed if isinstance(item, _native.Callback)]
        #: On the chief, these are the first of `callbacks`.
        self.given = [x for x in listed if not isinstance(x, Resumable | _native.Callback)]
        self.callbacks = given if is_list else self._make_list(params)
        self.watches_steps = [
            any(_watches_steps(callback, each) for callback in self.callbacks.callbacks)
            for each in Phase
        ]
        #: Those of the latest training step, and of the latest epoch or evaluation.
        self.step_logs: Logs = {}
        self.logs: Logs = {}
        self.predictions: list[Any] = []
        self._test_logs: Logs = {}
        self._epoch_logs: Logs | None = None

    def _make_list(self, params: dict[str, Any]) -> Any:
        is_chief = self._engine.strategy.is_chief()
        callbacks = keras_callbacks.CallbackList(
            [x if is_chief else _without_writing(x, self._model) for x in self.given],
            add_history=self._phase == Phase.TRAIN,
            add_progbar=is_chief and params["verbose"] != 0,
            model=self._model,
            **params,
        )
        # The logs are on the host already, so another thread would gain nothing.
        callbacks._async_train = callbacks._async_test = callbacks._async_predict = False
        return callbacks

    def native_callbacks(self) -> list[_native.Callback]:
        return [_native.Relay(self, self._phase), *self._built_in]

    def begin_epoch(self, epoch: int) -> None:
        self._model.reset_metrics()
        self._epoch_logs = None
        self.callbacks.on_epoch_begin(epoch)
        self._follow_changes()

    def end_epoch(self, epoch: int) -> dict[str, Array]:
        logs = pythonify_logs(self._close_epoch())
        # A list would give its callbacks a copy, and what they add belongs to the logs.
        for callback in self.callbacks.callbacks:
            callback.on_epoch_end(epoch, logs)
        self.logs = logs
        self._pass_on_stop()
        arrays = {str(name): np.asarray(value, order="C") for name, value in logs.items()}
        return {name: x for name, x in arrays.items() if x.dtype.kind in "fiu" and x.ndim < 2}

    def begin_test(self) -> None:
        if self._phase == Phase.TRAIN:
            self._close_epoch()
        self._model.stop_evaluating, self._test_logs = False, {}
        self.callbacks.on_test_begin()
        self._model.reset_metrics()

    def end_test(self) -> None:
        logs = self._final(Phase.TEST, self._test_logs)
        self.callbacks.on_test_end(logs)
        if self._phase == Phase.TRAIN:
            self._close_epoch().update({f"val_{name}": value for name, value in logs.items()})
        else:
            self.logs = logs

    def begin_steps(self, phase: int, first: int) -> None:
        if not self._is_cut_short(phase):
            getattr(self.callbacks, f"on_{Phase(phase).word}_batch_begin")(first)

    def end_steps(self, phase: int, last: int, outputs: dict[str, Array]) -> None:
        if self._is_cut_short(phase):
            return
        results = self._engine.results_of(Phase(phase), outputs)
        if phase == Phase.TRAIN:
            self.step_logs = results
            self.callbacks.on_train_batch_end(last, results)
            self._pass_on_stop()
        elif phase == Phase.TEST:
            self._test_logs = results
            self.callbacks.on_test_batch_end(last, results)
            if self._model.stop_evaluating and self._phase == Phase.TEST:
                self.end_test()
                raise Stopped
        else:
            self.predictions.append(results)
            self.callbacks.on_predict_batch_end(last, {"outputs": results})
            if self._model.stop_predicting:
                raise Stopped

    def ends_quietly(self, message: str) -> bool:
        """Whether a loss that is not finite ends training, instead of being an error."""
        for callback in self.callbacks.callbacks:
            if isinstance(callback, keras_callbacks.TerminateOnNaN) and not callback.raise_error:
                io_utils.print_msg(f"Invalid loss, terminating training: {message}")
                self._model.stop_training = True
                return True
        return False

    def _is_cut_short(self, phase: int) -> bool:
        """The engine's validation cannot be stopped, so its later steps are passed over."""
        return phase == Phase.TEST and bool(self._model.stop_evaluating)

    def _pass_on_stop(self) -> None:
        if self._model.stop_training:
            self._engine.native.stop_training()

    def _follow_changes(self) -> None:
        """A callback may have frozen a layer, or compiled the model again."""
        self._model.make_train_function()
        self._model.make_test_function()
        self._engine.forget_stale_traces()

    def _close_epoch(self) -> Logs:
        if self._epoch_logs is None:
            self._epoch_logs = self._final(Phase.TRAIN, self.step_logs)
        return self._epoch_logs

    def _final(self, phase: Phase, logs: Logs) -> Logs:
        """A step of the user's may return its batch's values, and keep the means in metrics."""
        model = self._model
        is_ours = getattr(model, f"{phase.word}_step").__module__.startswith("keras_lockstep.")
        if is_ours or self._is_cut_short(phase):
            return dict(logs)
        unbuilt = any(not getattr(metric, "built", True) for metric in model.metrics)
        final: Logs = pythonify_logs(logs if unbuilt else model._get_metrics_result_or_logs(logs))
        if "loss" in logs and not model._loss_tracker.count.numpy():
            # It may also know nothing of the tracker that `compile` made.
            own = [m for m in model.metrics if m.name == "loss" and m is not model._loss_tracker]
            final["loss"] = final["loss"] if own else logs["loss"]
        return final
