"""The methods that Keras's models have from their back end."""

import contextlib
import functools
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.backend import config
from keras.src.optimizers import Optimizer
from keras.src.trainers.data_adapters import array_slicing, data_adapter_utils
from keras.src.utils.traceback_utils import filter_traceback

from keras_lockstep.src.trainer import resuming
from keras_lockstep.src.trainer.data import Batches
from keras_lockstep.src.trainer.engine import Engine, Phase
from keras_lockstep.src.trainer.generation import Generation
from keras_lockstep.src.trainer.nesting import encode
from keras_lockstep.src.trainer.relay import Relay, Stopped
from keras_lockstep.src.trainer.steps import Steps
from lockstep import _ops
from lockstep._seeds import follow_keras_seed
from lockstep.errors import Error, _warn

_NEEDS_VALUES = re.compile("has no value while it is traced|needs the values of its inputs")


def _engine_of(model: Any) -> Engine:
    engine: Engine | None = getattr(model, "_lockstep_engine", None)
    if engine is None or engine.settings != Engine.settings_of(model):
        engine = model._lockstep_engine = Engine(model)
    return engine


@contextlib.contextmanager
def _running(model: Any, phase: Phase, first_batch: Any) -> Iterator[Engine]:
    if _ops.is_tracing():
        raise ValueError(
            "`fit`, `evaluate` and `predict` cannot run inside a step; call the model itself, as "
            "in `model(x)`"
        )
    engine = _engine_of(model)
    with engine.turns[phase]:
        if _is_prepared(engine, phase, first_batch, model):
            yield engine
            return
    model.run_eagerly = True
    with _running(model, phase, first_batch) as engine:
        yield engine


def _is_prepared(engine: Engine, phase: Phase, first_batch: Any, model: Any) -> bool:
    """As on JAX, a model without `jit_compile` may read its tensors, and then runs eagerly."""
    try:
        engine.prepare(phase, first_batch)
    except (Error, ValueError) as error:
        if model.jit_compile or engine.is_eager or not _NEEDS_VALUES.search(str(error)):
            raise
        _warn(f"the model runs eagerly, on the CPU, because its step reads a tensor. {error}")
        return False
    return True


def _run_batch(model: Any, phase: Phase, batch: Any) -> Any:
    data = encode(batch)
    with _running(model, phase, data) as engine:
        return engine.results_of(phase, engine.native.run_batch(phase, data))


def _run_batches(model: Any, phase: Phase, batches: Any) -> Any:
    results = [_run_batch(model, phase, batch) for batch in batches]
    return _joined(results) if phase == Phase.PREDICT else results[-1]


def _make_function(model: Any, phase: Phase, force: bool) -> Any:
    """Keras sets the function to None whenever the step must be traced again."""
    name = f"{phase.word}_function"
    if force or getattr(model, name) is None:
        if engine := getattr(model, "_lockstep_engine", None):
            engine.native.forget(phase)
        setattr(model, name, functools.partial(_run_batches, model, phase))
    return getattr(model, name)


def _joined(predictions: list[Any]) -> Any:
    def join(*parts: Any) -> Any:
        return np.concatenate([np.atleast_1d(part) for part in parts])

    return tree.map_structure(join, *predictions, none_is_leaf=False)


def _as_arrays(*parts: Any) -> Any:
    """For one batch, a list of numbers is an array."""

    def convert(part: Any) -> Any:
        is_plain = isinstance(part, list) and all(map(np.isscalar, tree.flatten(part)))
        return np.asarray(part) if is_plain else part

    return data_adapter_utils.pack_x_y_sample_weight(*map(convert, parts))


class Trainer(Steps, Generation):
    def __init__(self) -> None:
        super().__init__()
        self.train_function = self.test_function = self.predict_function = None

    def make_train_function(self, force: bool = False) -> Any:
        return _make_function(self, Phase.TRAIN, force)

    def make_test_function(self, force: bool = False) -> Any:
        return _make_function(self, Phase.TEST, force)

    def make_predict_function(self, force: bool = False) -> Any:
        return _make_function(self, Phase.PREDICT, force)

    @filter_traceback  # type: ignore[untyped-decorator]
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool | str = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
    ) -> Any:
        self._assert_compile_called("fit")
        if (most := config.max_epochs()) and most < epochs:
            warnings.warn(f"Limiting epochs to {most}", stacklevel=3)
            epochs = most
        if validation_split and validation_data is None:
            (x, y, sample_weight), validation_data = array_slicing.train_validation_split(
                (x, y, sample_weight), validation_split
            )
        planned = range(initial_epoch, epochs)
        batches = Batches(
            x, y, sample_weight, batch_size, steps_per_epoch, planned, shuffle, class_weight
        )
        validation = None
        if validation_data is not None:
            val_x, val_y, val_weight = data_adapter_utils.unpack_x_y_sample_weight(validation_data)
            size = validation_batch_size or batch_size
            validation = Batches(val_x, val_y, val_weight, size, validation_steps)
            self.make_test_function()
        follow_keras_seed()

        with _running(self, Phase.TRAIN, batches.first()) as engine:
            relay = Relay(
                self,
                engine,
                Phase.TRAIN,
                callbacks,
                verbose=verbose,
                epochs=epochs,
                steps=batches.count,
            )
            resuming.check(relay, engine)
            self.stop_training, self._initial_epoch = False, None
            relay.callbacks.on_train_begin()
            resuming.show_model(self, engine, bool(relay.resumables))
            checkpoints, keepers = resuming.checkpoint_options(self, relay)
            engine.native.fit(
                batches.data,
                batch_size=batches.batch_size,
                epochs=epochs,
                # BackupAndRestore sets this.
                initial_epoch=self._initial_epoch or initial_epoch,
                steps_per_epoch=batches.steps,
                shuffle=bool(shuffle),
                validation_data=validation.data if validation else ([], [], []),
                validation_batch_size=validation.batch_size if validation else None,
                validation_steps=validation.steps if validation else None,
                validation_freq=validation_freq,
                validation_split=None,
                class_weight=None,
                callbacks=relay.native_callbacks() + keepers,
                verbose=0,
                **checkpoints,
            )
            if isinstance(self.optimizer, Optimizer) and self.optimizer.built and epochs > 0:
                self.optimizer.finalize_variable_values(self.trainable_weights)
            relay.callbacks.on_train_end(relay.logs)
        return self.history

    @filter_traceback  # type: ignore[untyped-decorator]
    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        self._assert_compile_called("evaluate")
        if kwargs:
            raise ValueError(f"Arguments not recognized: {kwargs}")
        batches = Batches(x, y, sample_weight, batch_size, steps)
        with _running(self, Phase.TEST, batches.first()) as engine:
            relay = Relay(
                self, engine, Phase.TEST, callbacks, verbose=verbose, epochs=1, steps=batches.count
            )
            with contextlib.suppress(Stopped):
                engine.native.evaluate(
                    batches.data,
                    batch_size=batches.batch_size,
                    steps=batches.steps,
                    callbacks=relay.native_callbacks(),
                    verbose=0,
                )
        return relay.logs if return_dict else self._flatten_metrics_in_order(relay.logs)

    @filter_traceback  # type: ignore[untyped-decorator]
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        batches = Batches(x, batch_size=batch_size, steps=steps)
        with _running(self, Phase.PREDICT, batches.first()) as engine:
            relay = Relay(
                self,
                engine,
                Phase.PREDICT,
                callbacks,
                verbose=verbose,
                epochs=1,
                steps=batches.count,
            )
            self.stop_predicting = False
            relay.callbacks.on_predict_begin()
            with contextlib.suppress(Stopped):
                engine.native.run_predict_steps(
                    batches.data, batches.batch_size, batches.steps, relay.native_callbacks()
                )
            relay.callbacks.on_predict_end()
        return _joined(relay.predictions)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        self._assert_compile_called("train_on_batch")
        if class_weight is not None:
            if sample_weight is not None:
                raise ValueError(
                    "Arguments `sample_weight` and `class_weight` cannot be specified at the same "
                    f"time. Received: sample_weight={sample_weight}, class_weight={class_weight}"
                )
            sample_weight = data_adapter_utils.class_weight_to_sample_weights(y, class_weight)
        self.reset_metrics()
        logs = _run_batch(self, Phase.TRAIN, _as_arrays(x, y, sample_weight))
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        self._assert_compile_called("test_on_batch")
        self.reset_metrics()
        logs = _run_batch(self, Phase.TEST, _as_arrays(x, y, sample_weight))
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    def explain(self, x: Any, y: Any = None, sample_weight: Any = None, emit: str = "") -> str:
        """The report of `lockstep explain` for `train_on_batch`. It runs no step."""
        self._assert_compile_called("explain")
        if self.run_eagerly:
            raise ValueError("`explain` describes a compiled step; compile without `run_eagerly`")
        data = encode(_as_arrays(x, y, sample_weight))
        with _running(self, Phase.TRAIN, data) as engine:
            return engine.native.explain(data, emit)

    def predict_on_batch(self, x: Any) -> Any:
        return _run_batch(self, Phase.PREDICT, _as_arrays(x))
