"""Elements by their positions: indices, diagonals and triangles."""

import math
from typing import Any

from keras_lockstep.src.conversion import Like, cast, convert_to_tensor, integers, on_host
from keras_lockstep.src.ops.numpy import arithmetic, creation, logic, reductions, shaping
from keras_lockstep.src.ops.operands import along, as_dtype
from keras_lockstep.src.scopes import running_layer
from lockstep import _ops
from lockstep._ops import Tensor


def take(x: Like, indices: Like, axis: int | None = None) -> Tensor:
    table, axis = along(x, axis)
    ids, embeddings = convert_to_tensor(indices), getattr(running_layer(), "_embeddings", None)
    if axis != 0 or table.shape != getattr(embeddings, "shape", None):
        return _ops.take(table, ids, axis)
    # An Embedding's ids do not count from the end.
    last = table.shape[axis] - 1
    _ops.check(
        (ids >= 0) & (ids <= last), ids, f"the token id {{}} is outside the range 0 to {last}"
    )
    return _ops.gather(table, cast(ids, "int32"), axis, 0)


def take_along_axis(x: Like, indices: Like, axis: int | None = None) -> Tensor:
    table, axis = along(x, axis)
    return _ops.take_along_axis(table, convert_to_tensor(indices), axis)


def unravel_index(indices: Like, shape: Any) -> tuple[Tensor, ...]:
    sizes, given = integers(shape), convert_to_tensor(indices)
    total = math.prod(sizes)
    flat = arithmetic.clip(cast(given, "int32"), -total, total - 1)
    return tuple(
        as_dtype(flat // math.prod(sizes[axis + 1 :]) % size, given.dtype)
        for axis, size in enumerate(sizes)
    )


def bincount(x: Like, weights: Like = None, minlength: int = 0, sparse: bool = False) -> Tensor:
    """Inside a step the length is `minlength`, and a larger value fails the step."""
    ids = convert_to_tensor(x, sparse=sparse)
    if "float" in ids.dtype:
        raise TypeError(f"bincount counts integers, got {ids.dtype}")
    if ids.ndim not in (1, 2):
        raise ValueError(f"bincount takes a vector or a matrix, got shape {ids.shape}")
    ids, length = arithmetic.maximum(cast(ids, "int32"), 0), int(minlength)
    if not (length and (ids.is_traced or _ops.in_body())):
        largest = on_host("bincount without minlength", lambda a: a.max(initial=-1), ids)
        length = max(length, int(largest) + 1)
    amounts = creation.ones_like(ids) if weights is None else convert_to_tensor(weights)
    if amounts.shape != ids.shape:
        raise ValueError(f"weights of shape {amounts.shape} do not fit shape {ids.shape}")
    if ids.ndim == 1:
        return as_dtype(_ops.segment_sum(amounts, ids, length), amounts.dtype)
    empty = _ops.full((len(ids), length), 0, amounts.dtype)
    return _ops.scatter_along_axis(empty, ids, amounts, "add", 1)


def diagonal(x: Like, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    matrices = shaping.moveaxis(x, (axis1, axis2), (-2, -1))
    *batch, rows, columns = matrices.shape
    row, column = max(-offset, 0), max(offset, 0)
    count = max(min(rows - row, columns - column), 0)
    start, step = row * columns + column, columns + 1
    flat = _ops.reshape(matrices, [*batch, rows * columns])
    return _ops.slice(flat, -1, start, start + count * step, step)


def diag(x: Like, k: int = 0) -> Tensor:
    tensor = convert_to_tensor(x)
    if tensor.ndim == 2:
        return diagonal(tensor, k)
    if tensor.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, got shape {tensor.shape}")
    row = _ops.pad(tensor, 0, max(k, 0), max(-k, 0), "zeros")
    return _kept(creation.eye(row.size, k=k, dtype="bool"), row)


def trace(x: Like, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1)


def _kept(mask: Tensor, x: Tensor) -> Tensor:
    kept: Tensor = logic.where(mask, x, False if x.dtype == "bool" else 0)
    return kept


def _lower(x: Tensor, k: Like) -> Tensor:
    if x.ndim < 2:
        raise ValueError(f"a triangle needs at least 2 axes, got shape {x.shape}")
    return creation.tri(x.shape[-2], x.shape[-1], k, "bool")


def tril(x: Like, k: Like = 0) -> Tensor:
    tensor = convert_to_tensor(x)
    return _kept(_lower(tensor, k), tensor)


def triu(x: Like, k: Like = 0) -> Tensor:
    tensor = convert_to_tensor(x)
    return _kept(~_lower(tensor, k - 1), tensor)
