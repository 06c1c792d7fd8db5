"""Sums, extremes and other summaries along axes."""

import builtins
import math
from collections.abc import Callable
from typing import Any

from keras_lockstep.src.conversion import Like, cast, convert_to_tensor, dtype_for, floats, promoted
from keras_lockstep.src.ops.numpy import arithmetic, shaping
from keras_lockstep.src.ops.operands import along, as_dtype, axes_of, in_float32
from lockstep import _ops
from lockstep._ops import Tensor

_Reduction = Callable[[Tensor, list[int], bool], Tensor]


def reduced(op: _Reduction, x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    axes = axes_of(axis, x.ndim)
    # To the engine, no axes means all of them.
    return op(x, axes, bool(keepdims)) if axes else op(_ops.expand_dims(x, 0), [0], False)


def _widened(x: Like) -> Tensor:
    tensor = convert_to_tensor(x)
    return as_dtype(tensor, "uint32") if "uint" in tensor.dtype else tensor


def sum(x: Like, axis: Any = None, keepdims: bool = False) -> Tensor:
    return reduced(_ops.sum, _widened(x), axis, keepdims)


def prod(x: Like, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Tensor:
    product = reduced(_ops.prod, _widened(convert_to_tensor(x, dtype)), axis, keepdims)
    return convert_to_tensor(product, dtype)


def mean(x: Like, axis: Any = None, keepdims: bool = False) -> Tensor:
    return reduced(_ops.mean, floats(x), axis, keepdims)


def var(x: Like, axis: Any = None, keepdims: bool = False) -> Tensor:
    return reduced(_ops.variance, floats(x), axis, keepdims)


def std(x: Like, axis: Any = None, keepdims: bool = False) -> Tensor:
    return in_float32(lambda wide: _ops.sqrt(var(wide, axis, keepdims)), x)


def all(x: Like, axis: Any = None, keepdims: bool = False) -> Tensor:
    return reduced(_ops.all, cast(x, "bool"), axis, keepdims)


def any(x: Like, axis: Any = None, keepdims: bool = False) -> Tensor:
    return reduced(_ops.any, cast(x, "bool"), axis, keepdims)


def count_nonzero(x: Like, axis: Any = None) -> Tensor:
    return sum(cast(x, "bool"), axis)


def _extreme(
    op: _Reduction, of_two: Callable[..., Tensor], x: Like, axis: Any, keepdims: bool, initial: Like
) -> Tensor:
    tensor = convert_to_tensor(x)
    if initial is None:
        return as_dtype(reduced(op, tensor, axis, keepdims), tensor.dtype)
    start = cast(initial, tensor.dtype)
    if tensor.size == 0:
        return _ops.broadcast_to(start, sum(tensor, axis, keepdims).shape)
    return of_two(_extreme(op, of_two, tensor, axis, keepdims, None), start)


def max(x: Like, axis: Any = None, keepdims: bool = False, initial: Like = None) -> Tensor:
    return _extreme(_ops.max, arithmetic.maximum, x, axis, keepdims, initial)


def min(x: Like, axis: Any = None, keepdims: bool = False, initial: Like = None) -> Tensor:
    return _extreme(_ops.min, arithmetic.minimum, x, axis, keepdims, initial)


def ptp(x: Like, axis: Any = None, keepdims: bool = False) -> Tensor:
    return max(x, axis, keepdims) - min(x, axis, keepdims)


def _position(op: Callable[[Tensor, int], Tensor], x: Like, axis: Any, keepdims: bool) -> Tensor:
    tensor = convert_to_tensor(x)
    if "float" in tensor.dtype:
        # A NaN wins, as it does in max and min.
        tensor = _ops.where(
            _ops.is_nan(tensor), math.inf if op is _ops.argmax else -math.inf, tensor
        )
    found = op(*along(tensor, axis))
    return shaping.expand_dims(found, axes_of(axis, tensor.ndim)) if keepdims else found


def argmax(x: Like, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return _position(_ops.argmax, x, axis, keepdims)


def argmin(x: Like, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return _position(_ops.argmin, x, axis, keepdims)


def _running(op: Callable[[Tensor, int], Tensor], x: Like, axis: Any, dtype: Any) -> Tensor:
    tensor, axis = along(convert_to_tensor(x, dtype), axis)
    is_count = tensor.dtype == "bool" and dtype is None
    return as_dtype(op(tensor, axis), "int32" if is_count else dtype_for(tensor.dtype))


def cumsum(x: Like, axis: int | None = None, dtype: Any = None) -> Tensor:
    return _running(_ops.cumsum, x, axis, dtype)


def cumprod(x: Like, axis: int | None = None, dtype: Any = None) -> Tensor:
    return _running(_ops.cumprod, x, axis, dtype)


def average(x: Like, axis: Any = None, weights: Like = None) -> Tensor:
    if weights is None:
        return mean(x, axis)
    values, shares = (floats(one) for one in promoted(x, weights))
    if shares.shape != values.shape:
        axes = axes_of(axis, values.ndim)
        if shares.shape != tuple(values.shape[one] for one in axes):
            raise ValueError(
                f"weights of shape {shares.shape} do not fit axis {axis} of shape {values.shape}"
            )
        spread = shares.reshape(shares.shape + (1,) * (values.ndim - len(axes)))
        shares = shaping.moveaxis(spread, range(len(axes)), axes)
    return sum(values * shares, axis) / sum(shares, axis)


def _neighbours(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """All but the first along an axis, and all but the last."""
    length = x.shape[axis]
    return _ops.slice(x, axis, 1, length, 1), _ops.slice(x, axis, 0, builtins.max(length - 1, 0), 1)


def diff(a: Like, n: int = 1, axis: int = -1) -> Tensor:
    if n < 0:
        raise ValueError(f"the order of diff must not be negative, got {n}")
    y, axis = along(a, axis)
    for _ in range(n):
        later, earlier = _neighbours(y, axis)
        y = later != earlier if y.dtype == "bool" else later - earlier
    return y.alias()


def trapezoid(y: Like, x: Like = None, dx: Like = 1.0, axis: int = -1) -> Tensor:
    later, earlier = _neighbours(shaping.moveaxis(floats(y), axis, -1), -1)
    if x is not None:
        dx = diff(x if shaping.ndim(x) == 1 else shaping.moveaxis(x, axis, -1))
    return sum((later + earlier) * dx, -1) * 0.5
