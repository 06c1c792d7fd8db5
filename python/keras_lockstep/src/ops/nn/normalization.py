"""Moments and normalization, by the engine's one composite for both."""

from typing import NamedTuple

from keras.src.backend.common.backend_utils import canonicalize_axes, canonicalize_axis

from keras_lockstep.src.conversion import Like, cast, convert_to_tensor, floats, integers
from lockstep import _ops
from lockstep._ops import Tensor

# BatchNormalization asks for the moments before it tells its epsilon. This is its default.
_LIKELY_EPSILON = 1e-3
_FLOAT16_MAX = 65504.0


class _Source(NamedTuple):
    """What a mean from `moments` was made of, and what was made with it."""

    x: Tensor
    axes: list[int]
    variance: Tensor
    normalized: Tensor


def _sorted_axes(axes: Like, rank: int) -> list[int]:
    return sorted(range(rank) if axes is None else canonicalize_axes(integers(axes), rank))


def moments(
    x: Like, axes: Like, keepdims: bool = False, synchronized: bool = False
) -> tuple[Tensor, Tensor]:
    """They are always those of all replicas."""
    x = floats(x)
    axes = _sorted_axes(axes, x.ndim)
    if not axes:
        return x.alias(), _ops.full(x.shape, 0, x.dtype)
    is_narrow = x.dtype in ("float16", "bfloat16")
    wide = cast(x, "float32") if is_narrow else x
    normalized, mean, variance = _ops.normalize(wide, axes, _LIKELY_EPSILON)
    if not keepdims:
        shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
        mean, variance = _ops.reshape(mean, shape), _ops.reshape(variance, shape)
    if is_narrow:
        finite = _ops.minimum(variance, _FLOAT16_MAX) if x.dtype == "float16" else variance
        return cast(mean, x.dtype), cast(finite, x.dtype)
    vars(mean)["_source"] = _Source(x, axes, variance, normalized)
    return mean, variance


def _spread(values: Like, x: Tensor, axes: list[int]) -> Tensor:
    """Values for `axes`, shaped to broadcast with x."""
    tensor = convert_to_tensor(values)
    if axes == list(range(x.ndim - tensor.ndim, x.ndim)) or tensor.ndim in (0, x.ndim):
        return tensor
    return _ops.reshape(tensor, [size if axis in axes else 1 for axis, size in enumerate(x.shape)])


def _scaled(x: Tensor, axes: list[int], scale: Like, offset: Like) -> Tensor:
    if scale is not None:
        x = x * _spread(scale, x, axes)
    return x if offset is None else x + _spread(offset, x, axes)


def batch_normalization(
    x: Like,
    mean: Like,
    variance: Like,
    axis: int,
    offset: Like = None,
    scale: Like = None,
    epsilon: float = 1e-3,
) -> Tensor:
    values = convert_to_tensor(x)
    kept = [canonicalize_axis(axis, values.ndim)]
    others = [other for other in range(values.ndim) if other not in kept]
    source: _Source | None = getattr(mean, "_source", None)
    if source and source.x is values and source.variance is variance and source.axes == others:
        if epsilon == _LIKELY_EPSILON:
            return _scaled(source.normalized, kept, scale, offset)
        return _scaled(_ops.normalize(values, others, epsilon)[0], kept, scale, offset)
    factor = _ops.rsqrt(_spread(variance, values, kept) + epsilon)
    if scale is not None:
        factor = factor * _spread(scale, values, kept)
    return _scaled((values - _spread(mean, values, kept)) * factor, kept, None, offset)


def layer_normalization(x: Like, gamma: Like, beta: Like, axis: Like, epsilon: float) -> Tensor:
    x = floats(x)
    axes = _sorted_axes(axis, x.ndim)
    return _scaled(_ops.normalize(x, axes, epsilon)[0], axes, gamma, beta)
