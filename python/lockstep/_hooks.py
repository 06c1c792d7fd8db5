"""Lets the engine call a callback written in Python, on our base class or on Keras's."""

import numbers
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

from lockstep import _native
from lockstep._arguments import Logs, Path, is_from_keras
from lockstep._callback_state import CallbackState

_STAGES = ("train", "epoch", "test", "predict", "train_batch", "test_batch", "predict_batch")
_HOOKS = [f"on_{stage}_{moment}" for stage in _STAGES for moment in ("begin", "end")]
_OLD_NAMES = {"on_train_batch_begin": "on_batch_begin", "on_train_batch_end": "on_batch_end"}
_BASES = {"lockstep.callbacks", "keras.src.callbacks.callback"}


class CheckpointRequest:
    """A callback that has no hooks, but asks the loop for checkpoints."""

    model_dir: Path
    checkpoint_every: int | None
    keep_checkpoints: int


def own_method(callback: object, name: str) -> Any:
    """None if the callback leaves it to a base class that does nothing."""
    method = getattr(callback, name, None)
    is_inherited = getattr(method, "__qualname__", "") == f"Callback.{name}"
    return None if is_inherited and getattr(method, "__module__", "") in _BASES else method


def _uses_only_its_model(callback: object) -> bool:
    """True of Keras's own classes, unless they call a function of the user's."""
    runs_users_code = type(callback).__name__ in ("LambdaCallback", "LearningRateScheduler")
    return is_from_keras(callback) and not runs_users_code


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()


class Hooks:
    """One callback, for the length of one run."""

    def __init__(self, callback: Any, model: Any, verbose: int) -> None:
        if isinstance(callback, type) or not any(hasattr(callback, name) for name in _HOOKS):
            raise TypeError(f"{callback!r} is not a callback; give an instance of Callback")
        self.name = type(callback).__name__
        self._callback, self._verbose, self._has_begun = callback, verbose, False
        self._around = nullcontext if _uses_only_its_model(callback) else model._around_hooks
        found = {
            name: own_method(callback, name) or own_method(callback, _OLD_NAMES.get(name, name))
            for name in _HOOKS
        }
        self._methods = {name: method for name, method in found.items() if method}
        self.batch_hooks = [name for name in self._methods if "_batch_" in name]
        self.state = CallbackState(
            callback, own_method(callback, "get_state"), own_method(callback, "set_state")
        )
        if hasattr(callback, "set_model"):
            callback.set_model(model)

    def begin(self, hook: str, epochs: int, steps: int) -> None:
        if not self._has_begun and hasattr(self._callback, "set_params"):
            known_steps = steps if steps >= 0 else None
            self._callback.set_params(dict(verbose=self._verbose, epochs=epochs, steps=known_steps))
        self._has_begun = True
        self.call(hook, None, {})
        if hook == "on_train_begin":
            self.state.note_start()

    def call(self, hook: str, index: int | None, logs: Logs) -> dict[str, float]:
        """Returns the numbers that the hook has put into the logs."""
        before = dict(logs)
        if method := self._methods.get(hook):
            with self._around():
                method(logs) if index is None else method(index, logs)
        return {
            str(name): float(value)
            for name, value in logs.items()
            if value is not before.get(name) and _is_number(value)
        }


def to_callbacks(
    callbacks: Iterable[object] | None, model: object, verbose: int
) -> list[_native.Callback]:
    return [
        callback
        if isinstance(callback, _native.Callback)
        else _native.PythonCallback(Hooks(callback, model, verbose))
        for callback in callbacks or ()
        if not isinstance(callback, CheckpointRequest)
    ]
