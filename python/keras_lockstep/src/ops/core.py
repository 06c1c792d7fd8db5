"""`keras.ops`: conversion, blocks and scatters, with the control flow and gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_lockstep.src.conversion import (
    Like,
    cast,
    convert_to_numpy,
    convert_to_tensor,
    integers,
    is_tensor,
)
from keras_lockstep.src.ops.control import (
    associative_scan,
    cond,
    fori_loop,
    map,
    scan,
    switch,
    vectorized_map,
    while_loop,
)
from keras_lockstep.src.ops.gradients import custom_gradient, grad, remat
from lockstep import _ops
from lockstep._ops import Tensor

__all__ = [
    "associative_scan",
    "cast",
    "cond",
    "convert_to_numpy",
    "convert_to_tensor",
    "custom_gradient",
    "fori_loop",
    "grad",
    "is_tensor",
    "map",
    "remat",
    "scan",
    "scatter",
    "scatter_update",
    "shape",
    "slice",
    "slice_update",
    "stop_gradient",
    "switch",
    "unstack",
    "vectorized_map",
    "while_loop",
]


def shape(x: Like) -> tuple[int, ...]:
    return tuple(x.shape) if hasattr(x, "shape") else convert_to_tensor(x).shape


def stop_gradient(variable: Like) -> Tensor:
    return _ops.stop_gradient(convert_to_tensor(variable))


def unstack(x: Like, num: int | None = None, axis: int = 0) -> list[Tensor]:
    return list(_ops.moveaxis(convert_to_tensor(x), axis, 0))


def scatter(indices: Like, values: Like, shape: Sequence[int]) -> Tensor:
    updates = convert_to_tensor(values)
    return scatter_update(_ops.full(integers(shape), 0, updates.dtype), indices, updates, "add")


def _scatter_product(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    positions = _ops.reshape(indices, [-1, indices.shape[-1]])
    rest = x.shape[indices.shape[-1] :]
    factors = _ops.broadcast_to(updates, indices.shape[:-1] + rest)

    def multiply_one(now: list[Tensor], item: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        product = _ops.multiply(_ops.gather_nd(now[0], item[0]), item[1])
        return [_ops.scatter_nd(now[0], item[0], product, "replace")], []

    rows = _ops.reshape(factors, (positions.shape[0], *rest))
    return _ops.scan(multiply_one, [x], [positions, rows], False)[0][0]


def scatter_update(
    inputs: Like, indices: Like, updates: Like, reduction: str | None = None
) -> Tensor:
    x, positions = convert_to_tensor(inputs), convert_to_tensor(indices)
    if reduction not in (None, "add", "max", "min", "mul"):
        raise ValueError(f"Unsupported reduction: {reduction}")
    if reduction == "mul":
        return _scatter_product(x, positions, cast(updates, x.dtype))
    return _ops.scatter_nd(x, positions, cast(updates, x.dtype), reduction or "replace")


def _starts(start_indices: Like, rank: int) -> list[Any]:
    starts = [
        int(start) if isinstance(start, int | np.integer) else convert_to_tensor(start)
        for start in start_indices
    ]
    if len(starts) != rank:
        raise ValueError(f"expected a start for each of {rank} axes, got {start_indices}")
    return starts


def slice(inputs: Like, start_indices: Like, shape: Sequence[int]) -> Tensor:
    x = convert_to_tensor(inputs)
    starts = _starts(start_indices, x.ndim)
    sizes = [
        whole - int(start) if size == -1 else size
        for whole, start, size in zip(x.shape, starts, integers(shape), strict=True)
    ]
    return _ops.dynamic_slice(x, starts, sizes)


def slice_update(inputs: Like, start_indices: Like, updates: Like) -> Tensor:
    x = convert_to_tensor(inputs)
    return _ops.dynamic_update_slice(x, _starts(start_indices, x.ndim), cast(updates, x.dtype))
