from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

from lockstep import _arguments as arguments
from lockstep import _native
from lockstep._arguments import Array, Batches, Inputs, Logs, Path, Verbose
from lockstep._devices import Placement, open_strategy, placement_of
from lockstep._history import History
from lockstep._hooks import CheckpointRequest, to_callbacks
from lockstep._layer import Layer
from lockstep._sources import Plan, is_source, to_batches
from lockstep._weight_decay import Origins, excluded_weights
from lockstep.optimizers import Optimizer


class _Reporting(TypedDict):
    verbose: int
    callbacks: list[_native.Callback]


class Model:
    """A Keras model in the engine, from `load_model` or `from_keras`.

    Arguments mean what they do in Keras. Calls from several threads take turns.
    """

    def __init__(self, filepath: Path, steps_per_execution: int, placement: Placement) -> None:
        self._placement, self._strategy = placement, open_strategy(placement)
        self._native = _native.load_model(
            os.fsencode(filepath), self._strategy, steps_per_execution=steps_per_execution
        )
        self._turn = threading.RLock()
        self._stop_training = False
        self._origins: Origins = []
        # What surrounds each hook that the user wrote.
        self._around_hooks: Callable[[], AbstractContextManager[None]] = nullcontext

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: float | Sequence[float] | Mapping[str, float] | None = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        *,
        steps_per_execution: int = 0,
        stop_on_nan: bool = True,
        device: str | None = None,
        replicas: int | None = None,
        threads: int | None = None,
        shard: str | None = None,
        timeout_seconds: float | None = None,
    ) -> None:
        """Replaces the training settings. Of the placement, what is left out stays.

        An optimizer, loss or metric is a name, a Keras object, or a dict with "class_name" and
        "config". A `steps_per_execution` of 0 lets the engine choose.
        """
        with self._turn:
            placement = self._placement | placement_of(
                device, replicas, threads, shard, timeout_seconds
            )
            strategy = self._strategy if placement == self._placement else open_strategy(placement)
            outputs = self._native.output_names()
            self._native.compile(
                optimizer=None if optimizer is None else self._to_optimizer(optimizer),
                loss=arguments.by_output(loss, arguments.describe),
                loss_weights=arguments.by_output(loss_weights, float),
                metrics=arguments.to_metrics(metrics, outputs),
                weighted_metrics=arguments.to_metrics(weighted_metrics, outputs),
                steps_per_execution=steps_per_execution,
                stop_on_nan=bool(stop_on_nan),
                strategy=strategy,
            )
            self._placement, self._strategy = placement, strategy

    def fit(
        self,
        x: Inputs | Batches,
        y: Inputs | None = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Verbose = "auto",
        callbacks: Iterable[object] | None = None,
        validation_split: float = 0.0,
        validation_data: Sequence[Any] | Batches | None = None,
        shuffle: bool = True,
        class_weight: Mapping[int, float] | Literal["balanced"] | None = None,
        sample_weight: Inputs | None = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | Collection[int] = 1,
        *,
        model_dir: Path | None = None,
        checkpoint_every: int | None = None,
        keep_checkpoints: int = 3,
    ) -> History:
        """Trains. `batch_size` is the whole batch, however many replicas share it.

        With a `model_dir` it saves checkpoints there, after each epoch or every `checkpoint_every`
        steps, and resumes from the newest.
        """
        if validation_data is None:
            validation_data, validation_batch_size = [None], None
        if is_source(validation_data):
            validation_data = [validation_data]
        if not isinstance(validation_data, list | tuple) or not 0 < len(validation_data) <= 3:
            raise TypeError("validation_data must be (x, y), (x, y, sample_weight) or a dataset")
        if isinstance(validation_freq, Collection):
            validation_freq = list(validation_freq)
        callbacks = list(callbacks or ())
        for resumable in (item for item in callbacks if isinstance(item, CheckpointRequest)):
            if model_dir is not None:
                raise ValueError("a run has one folder of checkpoints, from model_dir or Resumable")
            model_dir, checkpoint_every = resumable.model_dir, resumable.checkpoint_every
            keep_checkpoints = resumable.keep_checkpoints
        plan = Plan(steps_per_epoch, Plan.epochs_between(initial_epoch, epochs), bool(shuffle))
        with self._turn:
            self._stop_training = False
            history = self._native.fit(
                to_batches(plan, x, y, sample_weight),
                **self._reporting(verbose, callbacks),
                batch_size=batch_size,
                epochs=epochs,
                validation_split=validation_split,
                validation_data=to_batches(Plan(validation_steps), *validation_data),
                shuffle=bool(shuffle),
                class_weight=class_weight,
                initial_epoch=initial_epoch,
                steps_per_epoch=steps_per_epoch,
                validation_steps=validation_steps,
                validation_batch_size=validation_batch_size,
                validation_freq=validation_freq,
                model_dir=os.fsencode(model_dir or ""),
                checkpoint_every=checkpoint_every,
                keep_checkpoints=keep_checkpoints,
            )
        return History(history)

    def evaluate(
        self,
        x: Inputs | Batches,
        y: Inputs | None = None,
        batch_size: int | None = None,
        verbose: Verbose = "auto",
        sample_weight: Inputs | None = None,
        steps: int | None = None,
        callbacks: Iterable[object] | None = None,
        return_dict: bool = False,
    ) -> Any:
        """Returns the loss, a list of it and the metrics, or a dict of those."""
        data = to_batches(Plan(steps), x, y, sample_weight)
        with self._turn:
            reporting = self._reporting(verbose, callbacks)
            logs = self._native.evaluate(data, batch_size=batch_size, steps=steps, **reporting)
        return self._results(logs, return_dict)

    def predict(
        self,
        x: Inputs | Batches,
        batch_size: int | None = None,
        verbose: Verbose = "auto",
        steps: int | None = None,
        callbacks: Iterable[object] | None = None,
    ) -> Any:
        """Returns an array, or a list or dict of them for several outputs."""
        inputs = to_batches(Plan(steps), x)
        with self._turn:
            reporting = self._reporting(verbose, callbacks)
            outputs = self._native.predict(inputs, batch_size=batch_size, steps=steps, **reporting)
        return outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs

    def train_on_batch(
        self,
        x: Inputs,
        y: Inputs | None = None,
        sample_weight: Inputs | None = None,
        *,
        return_dict: bool = False,
    ) -> Any:
        with self._turn:
            logs = self._native.train_on_batch(arguments.to_data(x, y, sample_weight))
        return self._results(logs, return_dict)

    def test_on_batch(
        self,
        x: Inputs,
        y: Inputs | None = None,
        sample_weight: Inputs | None = None,
        *,
        return_dict: bool = False,
    ) -> Any:
        with self._turn:
            logs = self._native.test_on_batch(arguments.to_data(x, y, sample_weight))
        return self._results(logs, return_dict)

    def save(self, filepath: Path, overwrite: bool = True) -> None:
        """Writes a file that Keras loads, with the optimizer's state."""
        with self._turn:
            self._native.save(_writable(filepath, overwrite))

    def save_weights(self, filepath: Path, overwrite: bool = True) -> None:
        with self._turn:
            self._native.save_weights(_writable(filepath, overwrite))

    def load_weights(self, filepath: Path) -> None:
        with self._turn:
            self._native.load_weights(os.fsencode(filepath))

    def get_weights(self) -> list[Array]:
        with self._turn:
            return self._native.get_weights()

    def set_weights(self, weights: Iterable[ArrayLike]) -> None:
        with self._turn:
            self._native.set_weights([arguments.to_array(value, "a weight") for value in weights])

    def freeze(self, *patterns: str) -> None:
        """The layers at any depth whose name or path fits, as in `base`, `block*` or `base/*`."""
        with self._turn:
            for pattern in patterns:
                self._native.freeze(pattern)

    def unfreeze(self, *patterns: str) -> None:
        """Thaws them, also inside a frozen model."""
        with self._turn:
            for pattern in patterns:
                self._native.unfreeze(pattern)

    def get_layer(self, name: str) -> Layer:
        return Layer(self._native.network(), self._turn).get_layer(name)

    def reset_states(self) -> None:
        """Clears the state of stateful recurrent layers."""
        with self._turn:
            self._native.reset_states()

    def count_params(self) -> int:
        return self._native.count_params()

    def summary(self) -> None:
        print(self._native.summary(), end="")

    @property
    def name(self) -> str:
        return self._native.name()

    @property
    def layers(self) -> list[Layer]:
        return Layer(self._native.network(), self._turn).layers

    @property
    def optimizer(self) -> Optimizer:
        """Setting it keeps the other training settings."""
        return Optimizer._wrap(self._native.optimizer())

    @optimizer.setter
    def optimizer(self, optimizer: Optimizer) -> None:
        with self._turn:
            self._native.set_optimizer(self._to_optimizer(optimizer))

    @property
    def device(self) -> str:
        return self._strategy.device()

    @property
    def replicas(self) -> int:
        """Over all hosts."""
        return self._strategy.replicas()

    @property
    def is_chief(self) -> bool:
        """Whether this is the one host that writes files and prints progress."""
        return self._strategy.is_chief()

    @property
    def stop_training(self) -> bool:
        """Set it, from a callback or another thread, to end `fit` before its next step."""
        return self._stop_training

    @stop_training.setter
    def stop_training(self, stop: bool) -> None:
        if stop:
            self._stop_training = True
            self._native.stop_training()

    def _to_optimizer(self, optimizer: Any) -> _native.Optimizer:
        if isinstance(optimizer, Optimizer):
            return optimizer._native
        made = _native.Optimizer.from_json(arguments.describe(optimizer))
        made.exclude_from_weight_decay(
            excluded_weights(optimizer, self._native.network(), self._origins)
        )
        return made

    def _results(self, logs: Logs, return_dict: bool) -> Any:
        if return_dict:
            return logs
        names, outputs = list(logs), self._native.output_names()
        if len(outputs) > 1:
            # Keras lists the losses first, and then the metrics by name.
            losses = ["loss", *(f"{name}_loss" for name in outputs if f"{name}_loss" in logs)]
            names = losses + sorted(logs.keys() - losses)
        return logs["loss"] if len(names) == 1 else [logs[name] for name in names]

    def _reporting(self, verbose: Verbose, callbacks: Iterable[object] | None) -> _Reporting:
        level = arguments.to_verbosity(verbose)
        return {"verbose": level, "callbacks": to_callbacks(callbacks, self, level)}


def _writable(filepath: Path, overwrite: bool) -> bytes:
    path = os.fsencode(filepath)
    if not overwrite and _native.file_exists(path):
        raise FileExistsError(f"{filepath} exists, and overwrite is False")
    return path


def load_model(
    filepath: Path,
    *,
    steps_per_execution: int = 0,
    device: str | None = None,
    replicas: int | None = None,
    threads: int | None = None,
    shard: str | None = None,
    timeout_seconds: float | None = None,
) -> Model:
    """Reads a Keras file, local or gs://, with its training settings. Nothing in it is executed.

    `Placement` describes the last five arguments.
    """
    placement = placement_of(device, replicas, threads, shard, timeout_seconds)
    return Model(filepath, steps_per_execution, placement)
