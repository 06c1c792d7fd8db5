"""What the checkpoints of `lockstep.callbacks.Resumable` keep of a Keras program."""

import contextlib
import json
import os
from typing import Any

import numpy as np
from keras.src.backend.common import KerasVariable

from keras_lockstep.src.trainer.engine import Engine
from keras_lockstep.src.trainer.relay import Relay
from lockstep import _native
from lockstep._arguments import Logs, is_from_keras
from lockstep._callback_state import CallbackState
from lockstep._hooks import own_method
from lockstep.errors import _warn


def _plain_settings(thing: Any) -> dict[str, Any]:
    """Its class, and those of its options that read the same in each start of a program."""
    options: dict[str, Any] = {}
    # A class of the user's need not have a config.
    with contextlib.suppress(Exception):
        options = thing.get_config()
    plain = {key: repr(x) for key, x in options.items() if isinstance(x, int | float | str | None)}
    plain.pop("learning_rate", None)
    return plain | {"class": getattr(thing, "__name__", type(thing).__name__)}


def _settings(model: Any) -> dict[str, Any]:
    layers = [x for x in model._flatten_layers() if type(x).__name__ != "InputLayer"]
    settings: dict[str, Any] = {f"layer {n}": _plain_settings(x) for n, x in enumerate(layers)}
    loss = model.loss if isinstance(model.loss, str) else _plain_settings(model.loss)
    return settings | {"optimizer": _plain_settings(model.optimizer), "loss": loss}


def check(relay: Relay, engine: Engine) -> None:
    if len(relay.resumables) > 1:
        raise ValueError(f"a run has one Resumable, got {len(relay.resumables)}")
    if relay.resumables and engine.is_eager:
        raise ValueError("Resumable finds a run's state by tracing, so it needs run_eagerly=False")


def show_model(model: Any, engine: Engine, is_resumable: bool) -> None:
    """Hosts compare these variables. Checkpoints keep them, beside all that the steps use."""
    variables = [*model.variables, *getattr(model.optimizer, "variables", ())]
    settings = json.dumps(_settings(model) if is_resumable else {})
    engine.native.set_outline([variable.engine for variable in variables], settings)


def _to_json(logs: Logs) -> Logs:
    return {name: np.asarray(value).tolist() for name, value in logs.items()}


def _from_json(value: Any) -> Any:
    return np.array(value, "float32") if isinstance(value, list) else value


class Progress:
    """The history and the logs, and the learning rate that the run was started with."""

    def __init__(self, model: Any, relay: Relay) -> None:
        self._model, self._relay = model, relay
        rate = getattr(model.optimizer, "learning_rate", None)
        self._requested_rate = float(rate.numpy()) if isinstance(rate, KerasVariable) else None
        self._has_warned = False

    def get_state(self) -> Any:
        history = self._model.history
        return {
            "epochs": history.epoch,
            "history": {
                name: [np.asarray(value).tolist() for value in column]
                for name, column in history.history.items()
            },
            "logs": [_to_json(self._relay.step_logs), _to_json(self._relay.logs)],
            "rate": self._requested_rate,
        }

    def set_state(self, state: Any) -> None:
        history, relay = self._model.history, self._relay
        history.epoch = state["epochs"]
        history.history = {name: list(map(_from_json, x)) for name, x in state["history"].items()}
        relay.step_logs, relay.logs = (
            {name: _from_json(value) for name, value in logs.items()} for logs in state["logs"]
        )
        before, now = state["rate"], self._requested_rate
        if None in (before, now) or now == before:
            return
        if now == float(self._model.optimizer.learning_rate.numpy()):
            # A callback left this rate, in an earlier `fit` of this process.
            self._requested_rate = before
            return
        self._model.optimizer.learning_rate = now
        if not self._has_warned:
            self._has_warned = True
            _warn(
                f"this run started with a learning rate of {before:.6g}, and goes on with {now:.6g}"
            )


def _state_of(callback: Any, running: Any) -> CallbackState:
    state = CallbackState(
        running, own_method(running, "get_state"), own_method(running, "set_state")
    )
    # All hosts must list the same callbacks, also those that only the chief runs.
    state.checkpoint_name = CallbackState(callback, None, None).checkpoint_name
    if not is_from_keras(callback):
        state.note_start()
    return state


def checkpoint_options(model: Any, relay: Relay) -> tuple[dict[str, Any], list[_native.Callback]]:
    """Options and further callbacks for the engine's `fit`. Call it after `on_train_begin`."""
    if not relay.resumables:
        return {"model_dir": b"", "checkpoint_every": None, "keep_checkpoints": None}, []
    (resumable,) = relay.resumables
    progress = Progress(model, relay)
    states = [CallbackState(progress, progress.get_state, progress.set_state)]
    states += map(_state_of, relay.given, relay.callbacks.callbacks)
    options = {
        "model_dir": os.fsencode(resumable.model_dir),
        "checkpoint_every": resumable.checkpoint_every,
        "keep_checkpoints": resumable.keep_checkpoints,
    }
    return options, [_native.StateKeeper(state) for state in states]
