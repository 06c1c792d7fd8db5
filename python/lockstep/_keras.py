"""Live Keras models. Keras is never imported here: the model brings it along."""

from __future__ import annotations

import itertools
import os
import sys
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from lockstep._arguments import Batches, Inputs, Path, Verbose, describe, is_from_keras
from lockstep._devices import Placement, placement_of
from lockstep._history import History
from lockstep._model import Model
from lockstep._seeds import follow_keras_seed
from lockstep._sources import first_batch
from lockstep._twins import Twins
from lockstep._weight_decay import excluded_weights
from lockstep.errors import Error, _error, _warn


def _refuse_python_code(keras_model: Any) -> None:
    """Before saving, which may fail on such code, lose its name, or hide whose it is."""
    found = []
    for layer in keras_model._flatten_layers():
        if not is_from_keras(type(layer)):
            is_model = isinstance(layer, sys.modules["keras"].Model)
            kind = "a subclassed model" if is_model else "a layer of your own"
            found.append(f'"{layer.name}" ({type(layer).__name__}) is {kind}')
            continue
        for key in ("activation", "recurrent_activation"):
            function = getattr(layer, key, None)
            if callable(function) and not is_from_keras(function):
                name = getattr(function, "__name__", type(function).__name__)
                found.append(f'the {key} "{name}" of layer "{layer.name}" is not Keras\'s')
    if found:
        raise _error(
            f'the model "{keras_model.name}" holds Python code, which the engine cannot run:\n  '
            + "\n  ".join(found)
        )


def _copy_network(keras_model: Any, steps_per_execution: int, placement: Placement) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.keras")
        # A file would give the training settings with less than the live objects hold.
        was_compiled, keras_model.compiled = keras_model.compiled, False
        try:
            keras_model.save(path)
        finally:
            keras_model.compiled = was_compiled
        try:
            return Model(path, steps_per_execution, placement)
        except Error as error:
            raise Error(str(error).replace(path, f'the model "{keras_model.name}"')) from None


def _copy_training_settings(keras_model: Any, model: Model, twins: Twins) -> None:
    given, optimizer = keras_model._compile_config.config, keras_model.optimizer
    names = ("loss", "loss_weights", "metrics", "weighted_metrics")
    settings = {name: given.get(name) for name in names} | {"optimizer": optimizer}
    model._native.compile_from_json(describe(settings, allow_python_code=True))
    if not model._native.has_optimizer():
        return
    model._native.optimizer().exclude_from_weight_decay(
        excluded_weights(optimizer, model._native.network(), model._origins)
    )
    try:
        twins.pair_optimizer()
    except Error as error:
        _warn(f"the copy starts without the optimizer's state: {error}")


def copy_of(
    keras_model: Any, steps_per_execution: int, placement: Placement
) -> tuple[Model, Twins]:
    keras = sys.modules.get("keras")
    if keras is None or not isinstance(keras_model, keras.Model):
        raise TypeError(f"expected a keras.Model, got {keras_model!r:.80}")
    _refuse_python_code(keras_model)
    follows_keras_seed = follow_keras_seed()
    model = _copy_network(keras_model, steps_per_execution, placement)
    twins = Twins(keras_model, model._native, follows_keras_seed)
    model._origins = [(weakref.ref(theirs), ours) for theirs, ours in twins.weights.values()]
    if keras_model.compiled:
        _copy_training_settings(keras_model, model, twins)
    return model, twins


def from_keras(
    keras_model: Any,
    *,
    steps_per_execution: int = 0,
    device: str | None = None,
    replicas: int | None = None,
    threads: int | None = None,
    shard: str | None = None,
    timeout_seconds: float | None = None,
) -> Model:
    """Copies a Keras model with its training settings and all of its state."""
    placement = placement_of(device, replicas, threads, shard, timeout_seconds)
    return copy_of(keras_model, steps_per_execution, placement)[0]


def built_on(keras_model: Any, x: Any) -> Any:
    """Builds the model if need be. Returns what takes the place of `x`, which that may use up."""
    if getattr(keras_model, "built", True):
        return x
    sample = x
    if isinstance(x, Iterator):
        first = list(itertools.islice(x, 1))
        sample, x = iter(first), itertools.chain(first, x)
    if isinstance(inputs := first_batch(sample)[0], dict):
        keras_model({name: array[:1] for name, array in inputs.items()})
    else:
        keras_model(inputs[0][:1] if len(inputs) == 1 else [array[:1] for array in inputs])
    return x


def _build_optimizer(keras_model: Any) -> None:
    """So that the trained state has a place to go back to."""
    optimizer = keras_model.optimizer
    if not optimizer.built:
        optimizer.build(keras_model.trainable_variables)
    known = {id(weight) for weight in optimizer._trainable_variables}
    for weight in keras_model.trainable_weights:
        if id(weight) not in known:
            raise Error(
                f'the optimizer of "{keras_model.name}" was built without the weight '
                f'"{weight.path}"; after thawing a weight, compile the model with a new one'
            )


def fit(
    keras_model: Any,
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
    steps_per_execution: int = 0,
    device: str | None = None,
    replicas: int | None = None,
    threads: int | None = None,
    shard: str | None = None,
    timeout_seconds: float | None = None,
) -> History:
    """Stands in for `keras_model.fit`, with the options of `Model.fit` and of `from_keras`.

    The weights and all other state go back into `keras_model`, also after Ctrl-C or an error.
    """
    x = built_on(keras_model, x)
    placement = placement_of(device, replicas, threads, shard, timeout_seconds)
    model, twins = copy_of(keras_model, steps_per_execution, placement)
    if getattr(keras_model, "optimizer", None) is None:
        raise Error(f'compile "{keras_model.name}" with an optimizer that Lockstep has')
    # For one that cannot be run, this raises the reason.
    model._native.optimizer()
    _build_optimizer(keras_model)
    twins.pair_optimizer()

    @contextmanager
    def around_hooks() -> Iterator[None]:
        with twins.lend_to_keras():
            yield
        model.stop_training = keras_model.stop_training

    keras_model.stop_training, model._around_hooks = False, around_hooks
    try:
        history = model.fit(
            x,
            y,
            batch_size=batch_size,
            epochs=epochs,
            verbose=verbose,
            callbacks=callbacks,
            validation_split=validation_split,
            validation_data=validation_data,
            shuffle=shuffle,
            class_weight=class_weight,
            sample_weight=sample_weight,
            initial_epoch=initial_epoch,
            steps_per_epoch=steps_per_epoch,
            validation_steps=validation_steps,
            validation_batch_size=validation_batch_size,
            validation_freq=validation_freq,
            model_dir=model_dir,
            checkpoint_every=checkpoint_every,
            keep_checkpoints=keep_checkpoints,
        )
    finally:
        twins.copy_to_keras()
    keras_model.history = history
    return history
