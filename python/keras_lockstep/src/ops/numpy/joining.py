"""Joining, splitting, repeating and padding."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_lockstep.src.conversion import Like, cast, convert_to_tensor, integers, promoted
from keras_lockstep.src.ops.numpy import reductions, sorting
from keras_lockstep.src.ops.operands import along, as_dtype, with_rank
from lockstep import _ops
from lockstep._ops import Tensor


def _parts(xs: Sequence[Like]) -> list[Tensor]:
    if len(xs) == 0:
        raise ValueError("need at least one tensor to join")
    return promoted(*xs)


def concatenate(xs: Sequence[Like], axis: int | None = 0) -> Tensor:
    pairs = [along(x, axis) for x in _parts(xs)]
    return _ops.concatenate([x for x, _ in pairs], pairs[0][1])


def append(x1: Like, x2: Like, axis: int | None = None) -> Tensor:
    return concatenate([x1, x2], axis)


def stack(x: Sequence[Like], axis: int = 0) -> Tensor:
    return _ops.stack(_parts(x), axis)


def hstack(xs: Sequence[Like]) -> Tensor:
    parts = [with_rank(x, 1) for x in _parts(xs)]
    return _ops.concatenate(parts, 0 if parts[0].ndim == 1 else 1)


def vstack(xs: Sequence[Like]) -> Tensor:
    return _ops.concatenate([with_rank(x, 2) for x in _parts(xs)], 0)


def column_stack(xs: Sequence[Like]) -> Tensor:
    return _ops.concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in _parts(xs)], 1)


def split(x: Like, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    tensor, axis = along(x, axis)
    length, cuts = tensor.shape[axis], integers(indices_or_sections)
    if not isinstance(indices_or_sections, list | tuple) and np.ndim(indices_or_sections) == 0:
        count = cuts[0]
        if count <= 0 or length % count:
            raise ValueError(f"cannot split axis {axis} of {tensor.shape} into {count} equal parts")
        cuts = [length // count * part for part in range(1, count)]
    return [_ops.slice(tensor, axis, *ends, 1) for ends in itertools.pairwise([0, *cuts, length])]


def _repeated(x: Tensor, axis: int, count: int, is_whole: bool) -> Tensor:
    """Along an axis, the whole `count` times or else each element."""
    if count == 1:
        return x.alias()
    place = axis if is_whole else axis + 1
    copies = _ops.broadcast_to(
        _ops.expand_dims(x, place), (*x.shape[:place], count, *x.shape[place:])
    )
    return _ops.reshape(copies, (*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :]))


def tile(x: Like, repeats: Any) -> Tensor:
    counts = integers(repeats)
    y = with_rank(x, len(counts))
    for axis, count in enumerate(counts, y.ndim - len(counts)):
        y = _repeated(y, axis, count, is_whole=True)
    return y


def repeat(x: Like, repeats: Any, axis: int | None = None) -> Tensor:
    tensor, axis = along(x, axis)
    counts = integers(repeats)
    if len(counts) == 1:
        return _repeated(tensor, axis, counts[0], is_whole=False)
    sources = np.repeat(np.arange(tensor.shape[axis]), counts)
    return _ops.gather(tensor, cast(sources, "int32"), axis, 0)


def _margin(x: Tensor, axis: int, width: int, side: int, mode: str, value: Like) -> Tensor:
    """What comes before x along an axis, on side 0, or after it."""
    statistics: dict[str, Any] = {
        "maximum": reductions.max,
        "minimum": reductions.min,
        "mean": reductions.mean,
        "median": sorting.median,
    }
    if mode in statistics:
        value = statistics[mode](x, axis, keepdims=True)
        value = value if value.dtype == x.dtype else _ops.round(value)
    elif mode == "linear_ramp":
        edge = _ops.slice(x, axis, -side, x.shape[axis] if side else 1, 1)
        shares = (np.arange(width) / max(width, 1))[:: -1 if side else 1]
        value = edge * shares.reshape(width, *[1] * (x.ndim - axis - 1))
        value = value if "float" in x.dtype else _ops.floor(value)
    elif mode != "constant":
        raise ValueError(f"pad has no mode {mode!r}")
    shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
    return _ops.broadcast_to(as_dtype(convert_to_tensor(value), x.dtype), shape)


def pad(x: Like, pad_width: Any, mode: str = "constant", constant_values: Like = None) -> Tensor:
    y = convert_to_tensor(x).alias()
    if constant_values is not None and mode != "constant":
        raise ValueError(
            "Argument `constant_values` can only be provided when `mode == 'constant'`. "
            f"Received: mode={mode}"
        )
    widths = np.broadcast_to(np.asarray(pad_width), (y.ndim, 2)).tolist()
    if min(itertools.chain(*widths), default=math.inf) < 0:
        raise ValueError(f"cannot pad by a negative width, got {pad_width}")
    is_zero = constant_values is None or (np.isscalar(constant_values) and constant_values == 0)
    values = None if is_zero else _ops.broadcast_to(cast(constant_values, y.dtype), (y.ndim, 2))
    for axis, (before, after) in enumerate(widths):
        if before == after == 0:
            continue
        if mode in ("constant", "empty") and is_zero:
            y = _ops.pad(y, axis, before, after, "zeros")
        elif mode in ("reflect", "symmetric", "edge", "wrap"):
            y = _ops.pad(y, axis, before, after, mode)
        else:
            first, last = (
                _margin(y, axis, width, side, mode, None if values is None else values[axis, side])
                for side, width in enumerate((before, after))
            )
            y = _ops.concatenate([first, y, last], axis)
    return y
