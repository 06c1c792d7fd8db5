"""Pooling, by a window's size or by that of the result."""

from collections.abc import Callable

import numpy as np

from keras_lockstep.src.conversion import Like, convert_to_tensor
from keras_lockstep.src.ops.layouts import channels_last, in_format, per_axis
from lockstep import _ops
from lockstep._ops import Tensor


def _pooling(pool: Callable[[Tensor, list[int], list[int], str], Tensor]) -> Callable[..., Tensor]:
    def apply(
        inputs: Like,
        pool_size: Like,
        strides: Like = None,
        padding: str = "valid",
        data_format: str | None = None,
    ) -> Tensor:
        if padding not in ("same", "valid"):
            raise ValueError(f"Invalid padding '{padding}', must be 'same' or 'valid'.")
        x = channels_last(inputs, data_format)
        size = per_axis(pool_size, x.ndim - 2)
        steps = size if strides is None else per_axis(strides, x.ndim - 2)
        return in_format(pool(x, size, steps, padding), data_format)

    return apply


max_pool = _pooling(_ops.max_pool)
average_pool = _pooling(_ops.average_pool)


def _pool_axis(x: Tensor, axis: int, count: int, is_average: bool) -> Tensor:
    edges = np.arange(count + 1)[:, None] * x.shape[axis]
    starts, stops = edges[:-1] // count, -(-edges[1:] // count)
    positions = starts + np.arange((stops - starts).max())
    # A shorter window repeats its last element, which then has no weight.
    windows = _ops.gather(x, convert_to_tensor(np.minimum(positions, stops - 1), "int32"), axis, 0)
    if not is_average:
        return _ops.max(windows, [axis + 1], False)
    shape = positions.shape + (1,) * (x.ndim - axis - 1)
    weights = convert_to_tensor(((positions < stops) / (stops - starts)).reshape(shape), x.dtype)
    return _ops.sum(windows * weights, [axis + 1], False)


def _adaptive_pool(inputs: Like, output_size: Like, layout: str | None, is_average: bool) -> Tensor:
    x = channels_last(inputs, layout)
    if x.ndim not in (3, 4, 5):
        name = "adaptive_average_pool" if is_average else "adaptive_max_pool"
        raise ValueError(f"{name} supports only 1D/2D/3D inputs, got shape {x.shape}")
    counts = per_axis(output_size, x.ndim - 2)
    window, rests = zip(*map(divmod, x.shape[1:-1], counts), strict=True)
    if not any(rests):
        pool = _ops.average_pool if is_average else _ops.max_pool
        return in_format(pool(x, window, window, "valid"), layout)
    for axis, count in enumerate(counts, 1):
        x = _pool_axis(x, axis, count, is_average)
    return in_format(x, layout)


def adaptive_average_pool(
    inputs: Like, output_size: Like, data_format: str | None = None
) -> Tensor:
    return _adaptive_pool(inputs, output_size, data_format, is_average=True)


def adaptive_max_pool(inputs: Like, output_size: Like, data_format: str | None = None) -> Tensor:
    return _adaptive_pool(inputs, output_size, data_format, is_average=False)
