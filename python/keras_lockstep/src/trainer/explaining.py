"""A Keras model and one row of its data, for `lockstep.explain`."""

import functools
import weakref
from typing import Any

import numpy as np
from keras.src import backend, tree
from keras.src.backend.common import KerasTensor, standardize_dtype
from keras.src.models import Model
from keras.src.trainers.data_adapters.data_adapter_utils import pack_x_y_sample_weight

from keras_lockstep.src import distribution_lib
from keras_lockstep.src.trainer import nesting
from keras_lockstep.src.trainer.data import Batches
from keras_lockstep.src.trainer.engine import trace_step
from keras_lockstep.src.trainer.steps import Steps
from lockstep import _native
from lockstep._arguments import Array, Data

_DEFAULT_BATCH_SIZE = 32


def to_native(model: Any) -> _native.Model:
    """Apart from the model's own engine, whose traces stay as they are."""
    if not isinstance(model, Model):
        raise TypeError(f"expected a keras.Model, got {model!r:.80}")
    if model.run_eagerly:
        raise ValueError("`explain` describes a compiled step; compile without `run_eagerly`")
    steps = 0 if model.steps_per_execution == 1 else model.steps_per_execution
    tracer = functools.partial(trace_step, weakref.ref(model))
    return _native.TracedModel(tracer, distribution_lib.strategy(), steps)


def _row_like(value: Any, unknown_size: int) -> Array:
    if not value.shape:
        raise ValueError("the data has a single number, with no rows")
    sizes = [unknown_size if size is None else size for size in value.shape[1:]]
    dtype = standardize_dtype(value.dtype)
    return nesting.as_dtype(np.zeros((1, *sizes), "int8"), dtype)


def _takes_class_numbers(loss: Any) -> bool:
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    return name.lower().startswith("sparse")


def _targets_for(model: Any, x: Any, rows: int) -> Any:
    """Like the outputs, or without their last axis for a sparse loss."""
    symbols = tree.map_structure(lambda row: KerasTensor((rows, *row.shape[1:]), row.dtype), x)
    outputs = backend.compute_output_spec(model, symbols)
    flat, losses = tree.flatten(outputs), tree.flatten(model.loss)
    if isinstance(model.loss, dict):
        names = sorted(outputs) if isinstance(outputs, dict) else getattr(model, "output_names", [])
        losses = [model.loss.get(name) for name in names]
    if len(losses) not in (1, len(flat)):
        raise ValueError(f'the losses of "{model.name}" do not tell its targets; give x and y')
    targets = [
        KerasTensor(output.shape[:-1], "int32")
        if _takes_class_numbers(losses[place % len(losses)])
        else KerasTensor(output.shape, "float32")
        for place, output in enumerate(flat)
    ]
    return tree.pack_sequence_as(outputs, targets)


def sample_batch(
    model: Any, x: Any, y: Any, sample_weight: Any, unknown_size: int
) -> tuple[Data, int | None]:
    """A batch, and the rows that it stands for. Arrays and `keras.Input`s give only shapes."""

    def rows_like(values: Any) -> Any:
        row_like = functools.partial(_row_like, unknown_size=unknown_size)
        return tree.map_structure(row_like, values, none_is_leaf=False)

    if unknown_size < 1:
        raise ValueError(f"unknown_size must be positive, got {unknown_size}")
    if y is not None:
        model._assert_compile_called("explain")
    needs_targets = y is None and model.compiled and model.loss is not None
    if x is None:
        functional = getattr(model, "_functional", model)
        if (x := getattr(functional, "_inputs_struct", None)) is None:
            raise ValueError(
                f'the model "{model.name}" does not know its inputs; give x, as arrays of one row '
                "or as keras.Input(shape, dtype=...)"
            )
    elif not all(hasattr(leaf, "shape") for leaf in tree.flatten(x) if leaf is not None):
        return Batches(x, y, sample_weight).first(), None
    elif type(model).train_step is not Steps.train_step:
        needs_targets = False
    rows = next(leaf for leaf in tree.flatten(x) if leaf is not None).shape[0]
    rows = _DEFAULT_BATCH_SIZE if rows is None else int(rows)
    x = rows_like(x)
    y = _targets_for(model, x, rows) if needs_targets else y
    batch = pack_x_y_sample_weight(x, rows_like(y), rows_like(sample_weight))
    return nesting.encode(batch), rows
