"""Live Keras models. Keras is never imported here: the model brings it along."""

from __future__ import annotations

import os
import sys
import tempfile
from typing import TYPE_CHECKING, Any

import numpy as np

from lockstep._arguments import Inputs, by_output, describe, to_arrays
from lockstep._devices import Placement
from lockstep._history import History
from lockstep._model import Model, load_model
from lockstep.errors import Error, _warn

if TYPE_CHECKING:
    from typing_extensions import Unpack


def from_keras(
    keras_model: Any, *, steps_per_execution: int = 0, **placement: Unpack[Placement]
) -> Model:
    """Copies a Keras model with its training settings and its optimizer's state."""
    keras = sys.modules.get("keras")
    if keras is None or not isinstance(keras_model, keras.Model):
        raise TypeError(f"expected a keras.Model, got {keras_model!r:.80}")
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.keras")
        keras_model.save(path)
        try:
            model = load_model(path, steps_per_execution=steps_per_execution, **placement)
        except Error as error:
            raise Error(str(error).replace(path, f'the model "{keras_model.name}"')) from None
    # A file can lose a loss's options, and gives a function of the user's by its name alone.
    try:
        losses = by_output(getattr(keras_model, "loss", None), describe)
        if losses:
            model._native.set_losses(losses)
    except (Error, TypeError) as error:
        _warn(f'the loss of "{keras_model.name}" is left out: {error}')
        model._native.set_losses([])
    return model


def copy_for(keras_model: Any, x: Inputs, options: dict[str, Any]) -> Model:
    """Takes the arguments of `from_keras` out of `options`. Builds the model on `x` if need be."""
    if not getattr(keras_model, "built", True):
        inputs = to_arrays(x, "x")
        if isinstance(inputs, dict):
            keras_model({name: array[:1] for name, array in inputs.items()})
        else:
            keras_model(inputs[0][:1] if len(inputs) == 1 else [array[:1] for array in inputs])
    names = options.keys() & {"steps_per_execution", *Placement.__annotations__}
    return from_keras(keras_model, **{name: options.pop(name) for name in names})


def _expect_same_weights(model: Model, keras_model: Any) -> None:
    """So that each trained weight is sure to go back to its own place."""
    ours, theirs = model.get_weights(), keras_model.get_weights()
    if len(ours) != len(theirs) or not all(
        np.array_equal(own, other.astype(own.dtype), equal_nan=True)
        for own, other in zip(ours, theirs, strict=True)
    ):
        raise Error(
            f'the {len(theirs)} weights of "{keras_model.name}" do not match the {len(ours)} of '
            "its copy, as when two nested models share a layer, so they could not be put back"
        )


def _put_back(model: Model, keras_model: Any) -> None:
    keras_model.set_weights(model.get_weights())
    optimizer, state = keras_model.optimizer, model._native.get_optimizer_state()
    if not optimizer.built:
        optimizer.build(keras_model.trainable_variables)
    if [tuple(variable.shape) for variable in optimizer.variables] != [a.shape for a in state]:
        _warn("the optimizer keeps its old state, which is for other weights; compile again")
        return
    for variable, value in zip(optimizer.variables, state, strict=True):
        variable.assign(value)


def fit(
    keras_model: Any,
    x: Inputs,
    y: Inputs | None = None,
    batch_size: int | None = None,
    epochs: int = 1,
    **options: Any,
) -> History:
    """Stands in for `keras_model.fit`, with the options of `Model.fit` and of `from_keras`.

    The weights and the optimizer's state go back into `keras_model`, also after Ctrl-C or an error.
    """
    model = copy_for(keras_model, x, options)
    if getattr(keras_model, "optimizer", None) is None or not model._native.has_optimizer():
        raise Error(f'compile "{keras_model.name}" with an optimizer that Lockstep has')
    _expect_same_weights(model, keras_model)
    try:
        history = model.fit(x, y, batch_size, epochs, **options)
    finally:
        _put_back(model, keras_model)
    keras_model.history = history
    return history
