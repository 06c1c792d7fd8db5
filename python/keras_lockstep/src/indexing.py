"""NumPy's `x[...]`."""

import operator
from typing import Any

import numpy as np

from keras_lockstep.src.conversion import convert_to_tensor, is_float, on_host
from lockstep import _ops
from lockstep._ops import Tensor


def _expanded(item: Any) -> list[Any]:
    """An item as None, an ellipsis, a slice, an int, or a tensor for each axis that it takes."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return [item]
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return [int(item)]
    if isinstance(item, np.ndarray) and item.dtype == bool:
        return [convert_to_tensor(positions) for positions in item.nonzero()]
    index = convert_to_tensor(item)
    if index.dtype == "bool":
        return list(on_host("indexing with a boolean mask", np.nonzero, index))
    if is_float(index.dtype) and 0 not in index.shape:
        raise IndexError(f"indices must be integers or booleans, got {index.dtype}")
    return [_ops.cast(index, "int32")]


def shifted(result: Tensor, x: Tensor, amount: int) -> Tensor:
    """Notes that `result` is `x + amount`, so that `x : x + amount` has a known length."""
    base, offset = _base_and_offset(x)
    vars(result)["_shift"] = base, offset + amount
    return result


def _base_and_offset(x: Any) -> tuple[Any, int]:
    return getattr(x, "_shift", (x, 0))


def _sliced(x: Tensor, axis: int, item: slice) -> Tensor:
    (base, first), (other_base, last) = map(_base_and_offset, (item.start, item.stop))
    if base is other_base and getattr(base, "is_traced", False) and (item.step or 1) > 0:
        # A window that leaves the axis would be shorter, and so fails the step.
        window = convert_to_tensor(np.arange(first, last, item.step))
        return _ops.take(x, window + _ops.cast(base, "int32"), axis)
    ends = (
        None if end is None else operator.index(end) for end in (item.start, item.stop, item.step)
    )
    positions = range(*slice(*ends).indices(x.shape[axis]))
    if len(positions) == x.shape[axis] and positions.step == 1:
        return x
    if not positions:
        return _ops.slice(x, axis, 0, 0, 1)
    forwards = positions if positions.step > 0 else positions[::-1]
    part = _ops.slice(x, axis, forwards[0], forwards[-1] + 1, forwards.step)
    return part if positions.step > 0 else _ops.flip(part, axis)


def _picked(x: Tensor, indices: dict[int, Tensor], in_place: bool) -> Tensor:
    """The axes of the indices take the place of those that they pick from, or else come first."""
    axes = list(indices)
    if len(axes) == 1 and in_place:
        return _ops.take(x, indices[axes[0]], axes[0])
    shape = np.broadcast_shapes(*(index.shape for index in indices.values()))
    positions = _ops.stack([_ops.broadcast_to(index, shape) for index in indices.values()], -1)
    others = [axis for axis in range(x.ndim) if axis not in indices]
    rows = _ops.gather_nd(_ops.transpose(x, axes + others), positions)
    if not in_place or axes[0] == 0:
        return rows
    order = list(range(rows.ndim))
    own, before = len(shape), len(shape) + axes[0]
    return _ops.transpose(rows, order[own:before] + order[:own] + order[before:])


def get_item(x: Tensor, key: Any) -> Tensor:
    items = [
        part for item in (key if isinstance(key, tuple) else (key,)) for part in _expanded(item)
    ]
    taken = sum(item is not None and item is not Ellipsis for item in items)
    if taken > x.ndim or sum(item is Ellipsis for item in items) > 1:
        raise IndexError(f"the index {key!r:.80} does not fit a tensor of shape {x.shape}")
    picking = [place for place, item in enumerate(items) if isinstance(item, int | Tensor)]
    axis, unnamed = 0, x.ndim - taken
    indices: dict[int, Tensor] = {}
    for item in items:
        if isinstance(item, int):
            size = x.shape[axis]
            if not -size <= item < size:
                raise IndexError(f"the index {item} is outside an axis of {size}")
            x = _ops.squeeze(_ops.slice(x, axis, item % size, item % size + 1, 1), axis)
            continue
        if item is None:
            x = _ops.expand_dims(x, axis)
        elif isinstance(item, slice):
            x = _sliced(x, axis, item)
        elif isinstance(item, Tensor):
            indices[axis] = item
        axis += 1 if item is not Ellipsis else unnamed
    if not indices:
        return x.alias()
    return _picked(x, indices, in_place=picking[-1] - picking[0] < len(picking))
