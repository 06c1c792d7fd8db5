from __future__ import annotations

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

from lockstep import _native
from lockstep._arguments import Batches, Inputs
from lockstep._backend import backend_module, is_keras_backend
from lockstep._keras import built_on, from_keras
from lockstep._model import Model, load_model
from lockstep._sources import first_batch


def _to_model(model: Any) -> Model:
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    return model if isinstance(model, Model) else from_keras(model)


def explain(
    model: Any,
    x: Inputs | Batches | None = None,
    y: Inputs | None = None,
    sample_weight: Inputs | None = None,
    *,
    topology: str | None = None,
    batch_size: int | None = None,
    unknown_size: int = 64,
    shard: Literal["auto", "none", "optimizer", "weights"] | None = None,
    estimate: bool = False,
    emit: Literal["graph", "stablehlo", "kernels"] | None = None,
) -> str:
    """Reports on a model's training step without running it, or making its weights.

    With a `topology` such as "v5e:4x4" or "h100:8" it compiles for those chips, which need not be
    there, and says whether the step fits. With `estimate`, or without their plugin, it estimates.

    `model` is any Keras model if Lockstep is Keras's back end. Else it is a `Model`, the path of a
    file, or a Keras model that `from_keras` takes. If it has no loss, the step is its forward pass.

    Only the shapes and dtypes of the data count, so one row will do. Without data the model's
    inputs give those, with `unknown_size` for each size that is None. `batch_size` is that of the
    whole batch: by default the rows of `x` or of its first batch, or else 32.
    """
    if x is None and (y is not None or sample_weight is not None):
        raise ValueError("y and sample_weight need an x")
    is_path = isinstance(model, str | os.PathLike)
    turn: AbstractContextManager[Any] = nullcontext()
    trains: bool | None = None
    if not is_path and not isinstance(model, Model) and is_keras_backend():
        explaining = backend_module("trainer.explaining")
        native, trains = explaining.to_native(model), bool(model.compiled)
        batch, rows = explaining.sample_batch(model, x, y, sample_weight, unknown_size)
        batch_size = rows if batch_size is None else batch_size
    else:
        if is_path and topology:
            native = _native.load_for_topology(os.fsencode(model), topology)
        else:
            x = x if x is None else built_on(model, x)
            own = _to_model(model)
            native, turn = own._native, own._turn
        batch = None if x is None else first_batch(x, y, sample_weight)
    with turn:
        return _native.explain(
            native,
            batch,
            trains=trains,
            batch_size=batch_size,
            unknown_size=unknown_size,
            emit=emit or "",
            topology=topology or "",
            shard=shard or "",
            estimate=bool(estimate),
        )
