"""Sorting, and what builds on it."""

import math
from typing import Any

from keras_lockstep.src.conversion import Like, cast, convert_to_tensor, floats, on_host, promoted
from keras_lockstep.src.ops.numpy import arithmetic, shaping
from keras_lockstep.src.ops.operands import along, as_dtype, axes_of
from lockstep import _ops
from lockstep._ops import Tensor


def sort(x: Like, axis: int | None = -1) -> Tensor:
    return _ops.sort(*along(x, axis), False)


def argsort(x: Like, axis: int | None = -1) -> Tensor:
    return _ops.argsort(*along(x, axis if shaping.ndim(x) else None), False)


def searchsorted(sorted_sequence: Like, values: Like, side: str = "left") -> Tensor:
    table, wanted = promoted(sorted_sequence, values)
    if table.ndim != 1:
        raise ValueError(f"`searchsorted` only supports 1-D sorted sequences, got {table.shape}")
    if side not in ("left", "right"):
        raise ValueError(f"the side must be 'left' or 'right', got {side!r}")
    found = _ops.full(wanted.shape, 0, "int32")
    for bit in reversed(range(table.size.bit_length())):
        further = found + (1 << bit)
        passed = _ops.gather(table, further - 1, 0, 0)
        # NaN sorts last.
        if side == "left":
            goes_on = ~(passed >= wanted) & ~_ops.is_nan(passed)
        else:
            goes_on = (passed <= wanted) | _ops.is_nan(wanted)
        found = _ops.where(goes_on & (further <= table.size), further, found)
    return found


def digitize(x: Like, bins: Like) -> Tensor:
    edges = convert_to_tensor(bins)
    rising = searchsorted(edges, x, "right")
    if edges.size < 2:
        return rising
    falling = edges.size - searchsorted(_ops.flip(edges, 0), x, "right")
    return _ops.where(edges[-1] >= edges[0], rising, falling)


def isin(x1: Like, x2: Like, assume_unique: bool = False, invert: bool = False) -> Tensor:
    x, members = promoted(x1, x2)
    if members.size == 0:
        return _ops.full(x.shape, int(invert), "bool")
    table = sort(members, None)
    nearest = _ops.gather(table, searchsorted(table, x), 0, 0)
    return nearest != x if invert else nearest == x


def quantile(
    x: Like, q: Like, axis: Any = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    if method not in ("linear", "lower", "higher", "midpoint", "nearest"):
        raise ValueError(
            f"`method` must be linear, lower, higher, midpoint or nearest. Received: {method}"
        )
    values, shares = floats(x), cast(q, "float32")
    if shares.ndim > 1:
        raise ValueError(f"q must be a scalar or a vector, got shape {shares.shape}")
    axes = axes_of(axis, values.ndim)
    count = math.prod(values.shape[one] for one in axes)
    front = shaping.moveaxis(as_dtype(values, "float32"), axes, range(len(axes)))
    rows = _ops.sort(front.reshape(count, *front.shape[len(axes) :]), 0, False)
    place = shares * (count - 1)
    below, above = (
        _ops.gather(rows, _ops.cast(whole(place), "int32"), 0, 0)
        for whole in (_ops.floor, _ops.ceil)
    )
    part = (place - _ops.floor(place)).reshape(shares.shape + (1,) * (rows.ndim - 1))
    if method == "linear":
        found = _ops.where(part == 0, below, below * (1 - part) + above * part)
    elif method == "midpoint":
        found = (below + above) * 0.5
    elif method == "nearest":
        found = _ops.where(part <= 0.5, below, above)
    else:
        found = below if method == "lower" else above
    found = as_dtype(_ops.where(_ops.is_nan(rows[-1]), math.nan, found), values.dtype)
    return shaping.expand_dims(found, [one + shares.ndim for one in axes]) if keepdims else found


def percentile(
    x: Like, q: Like, axis: Any = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    return quantile(x, cast(q, "float32") / 100, axis, method, keepdims)


def median(x: Like, axis: Any = None, keepdims: bool = False) -> Tensor:
    return quantile(x, 0.5, axis, "midpoint", keepdims)


def unique(
    x: Like,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Like = None,
) -> Any:
    tensor, place = along(x, axis)
    items = _ops.moveaxis(tensor, place, 0)
    count = len(items)
    rows = items.reshape(count, math.prod(items.shape[1:]))
    order = positions = _ops.arange(count, "int32")
    for column in reversed(range(rows.shape[1])):
        keys = _ops.gather(rows[:, column], order, 0, 0)
        order = _ops.gather(order, _ops.argsort(keys, 0, False), 0, 0)
    ranked = _ops.gather(rows, order, 0, 0)
    is_first = _ops.any(ranked != shaping.roll(ranked, 1, 0), [1], False) | (positions == 0)
    groups, distinct = _ops.cumsum(is_first, 0) - 1, _ops.sum(is_first, [0], False)
    if size is None:
        size = int(on_host("unique without a size", int, distinct))
    slots = _ops.arange(size, "int32")
    starts, ends = searchsorted(groups, slots), searchsorted(groups, slots, "right")
    index = _ops.gather(order, _ops.where(slots < distinct, starts, 0), 0, 0)
    values = _ops.gather(items, index, 0, 0)
    if fill_value is not None:
        is_used = (slots < distinct).reshape(size, *[1] * (items.ndim - 1))
        values = _ops.where(is_used, values, cast(fill_value, values.dtype))
    inverse = _ops.gather(groups, _ops.argsort(order, 0, False), 0, 0)
    extras = (
        (return_index, index),
        (return_inverse, inverse.reshape(convert_to_tensor(x).shape) if axis is None else inverse),
        (return_counts, arithmetic.subtract(ends, starts)),
    )
    results = (_ops.moveaxis(values, 0, place), *(extra for wanted, extra in extras if wanted))
    return results if len(results) > 1 else results[0]
