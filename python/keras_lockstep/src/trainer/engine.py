"""A Keras model's steps, in the engine."""

import contextlib
import enum
import functools
import threading
import weakref
from collections.abc import Mapping
from typing import Any

from keras.src import tree, utils
from keras.src.backend.common import KerasTensor

from keras_lockstep.src import distribution_lib
from keras_lockstep.src.conversion import convert_to_tensor
from keras_lockstep.src.trainer import nesting
from lockstep import _native
from lockstep._arguments import Array, Data, Logs
from lockstep._ops import Tensor


class Phase(enum.IntEnum):
    TRAIN = 0
    TEST = 1
    PREDICT = 2

    @property
    def word(self) -> str:
        return self.name.lower()


def _flat_logs(logs: Mapping[str, Any]) -> dict[str, Tensor]:
    flat: dict[str, Tensor] = {}
    for name, value in logs.items():
        if isinstance(value, Mapping):
            flat |= _flat_logs(value)
        elif value is not None:
            flat[str(name)] = convert_to_tensor(value)
    return flat


def run_step(model: Any, phase: Phase, data: Any) -> dict[str, Tensor]:
    """Traces the model's own step, or runs it if the tensors are not traced."""
    result = getattr(model, f"{phase.word}_step")(data)
    if phase == Phase.PREDICT:
        return nesting.flatten(tree.map_structure(convert_to_tensor, result, none_is_leaf=False))
    if not isinstance(result, Mapping | None):
        raise TypeError(f"{phase.word}_step must return a dict of logs, got {result!r:.80}")
    return _flat_logs(result or {})


def trace_step(model: Any, phase: int, key: str, feeds: list[Tensor]) -> dict[str, Tensor]:
    try:
        return run_step(model(), Phase(phase), nesting.pack(key, feeds))
    finally:
        # Their tensors end with the trace.
        model()._clear_losses()


def _echo(phase: int, key: str, feeds: list[Tensor]) -> dict[str, Tensor]:
    """For `run_eagerly`, the engine's step only hands out its batch."""
    return nesting.flatten(nesting.pack(key, feeds))


def what_traces_hold(model: Any) -> list[Any]:
    optimizer = getattr(model, "optimizer", None)
    held = [optimizer, getattr(optimizer, "_learning_rate", None), model._trainable]
    for layer in model._flatten_layers(include_self=False):
        held += [layer, layer._trainable, layer._dtype_policy]
    for weight in model.weights:
        held += [weight.engine, weight.trainable, weight.regularizer, weight.constraint]
    return held


def are_same_objects(first: list[Any], second: list[Any]) -> bool:
    return list(map(id, first)) == list(map(id, second))


class Engine:
    """It lasts while the strategy, `steps_per_execution` and `run_eagerly` stay."""

    def __init__(self, model: Any) -> None:
        self.settings = self.settings_of(model)
        self.strategy, steps, self.is_eager = self.settings
        self._model = weakref.ref(model)
        tracer = _echo if self.is_eager else functools.partial(trace_step, self._model)
        # One step, which is Keras's default, lets the engine choose.
        steps = 1 if self.is_eager else 0 if steps == 1 else steps
        self.native = _native.TracedModel(tracer, self.strategy, steps)
        self._held: list[Any] = []
        training = threading.RLock()
        # A generator may predict while the model trains.
        self.turns = [training, training, threading.RLock()]

    @staticmethod
    def settings_of(model: Any) -> tuple[_native.Strategy, int, bool]:
        return distribution_lib.strategy(), model.steps_per_execution, bool(model.run_eagerly)

    def forget_stale_traces(self) -> None:
        held = what_traces_hold(self._model())
        if not are_same_objects(held, self._held):
            for phase in Phase:
                self.native.forget(phase)
        self._held = held

    def prepare(self, phase: Phase, batch: Data) -> None:
        """Traces the step, which builds what it uses, so that callbacks find a whole model."""
        model: Any = self._model()
        getattr(model, f"make_{phase.word}_function")()
        self.forget_stale_traces()
        self.native.trace(phase, batch)
        if self.is_eager and phase != Phase.PREDICT:
            self._build_symbolically(batch)
        parts = model._flatten_layers(include_self=False) if not model.built else []
        if parts and utils.is_default(model.build) and all(part.built for part in parts):
            # A model whose step calls only its parts.
            model.built = True
        self._held = what_traces_hold(model)

    def _build_symbolically(self, batch: Data) -> None:
        def symbol(array: Array, dtype: str) -> Any:
            return KerasTensor(array.shape, dtype)

        named = {name: x for group in batch for name, x in dict(group).items()}  # type: ignore[arg-type]
        symbols = nesting.pack(next(iter(named)), named.values(), symbol)
        model: Any = self._model()
        # Code that needs values builds in its first step instead.
        with contextlib.suppress(Exception):
            model._symbolic_build(data_batch=symbols)

    def results_of(self, phase: Phase, outputs: Logs) -> Any:
        """The logs or the predictions, from what a call to the device gave."""
        if phase == Phase.PREDICT:
            # It gives those of each step, stacked.
            outputs = {
                name: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) if x.ndim > 1 else x
                for name, x in outputs.items()
            }
        if self.is_eager:
            batch = nesting.pack(next(iter(outputs)), outputs.values())
            outputs = {k: x.numpy() for k, x in run_step(self._model(), phase, batch).items()}
        if phase == Phase.PREDICT:
            first = next(iter(outputs), None)
            return first and nesting.pack(first, outputs.values(), nesting.as_dtype)
        return {name: x if x.ndim else float(x) for name, x in sorted(outputs.items())}
