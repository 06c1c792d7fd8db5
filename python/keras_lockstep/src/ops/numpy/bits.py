"""The bits of integers and of floats."""

import functools
from collections.abc import Callable
from typing import Any

from keras_lockstep.src.conversion import Like, convert_to_tensor, dtype_for, floats, promoted
from keras_lockstep.src.ops.operands import as_dtype, paired
from lockstep import _ops
from lockstep._ops import Tensor

_Binary = Callable[[Like, Like], Tensor]


def _bitwise(op: _Binary, for_booleans: str = "bool") -> _Binary:
    def apply(x: Like, y: Like) -> Tensor:
        a, b, dtype = paired(x, y)
        if "float" in dtype:
            raise TypeError(f"bitwise functions take integers and booleans, got {dtype}")
        if dtype == "bool":
            return op(_ops.cast(a, for_booleans), b)
        return as_dtype(op(a, b), dtype)

    return apply


bitwise_and = _bitwise(_ops.bitwise_and)
bitwise_or = _bitwise(_ops.bitwise_or)
bitwise_xor = _bitwise(_ops.bitwise_xor)
bitwise_left_shift = left_shift = _bitwise(_ops.left_shift, "int32")
bitwise_right_shift = right_shift = _bitwise(_ops.right_shift, "int32")


def bitwise_invert(x: Like) -> Tensor:
    return _ops.bitwise_not(convert_to_tensor(x))


bitwise_not = bitwise_invert


def _width(dtype: str) -> int:
    return int("".join(filter(str.isdigit, dtype)) or 8)


def _as_integers(x: Tensor) -> Tensor:
    return _ops.bitcast(_ops.stop_gradient(x), f"int{_width(x.dtype)}")


def signbit(x: Like) -> Tensor:
    return _as_integers(floats(x)) < 0


def nextafter(x1: Like, x2: Like) -> Tensor:
    x, goal = (floats(x) for x in promoted(x1, x2))
    bits = _as_integers(x)
    # From zero, the step leads to the smallest number that has the goal's sign.
    smallest = (_as_integers(goal) & -(1 << (_width(x.dtype) - 1))) | 1
    moved = _ops.where(x == 0, smallest, _ops.where((goal > x) == (x > 0), bits + 1, bits - 1))
    y = _ops.where(x == goal, goal, _ops.bitcast(moved, x.dtype))
    return _ops.where(_ops.is_nan(x) | _ops.is_nan(goal), float("nan"), y)


def view(x: Like, dtype: Any = None) -> Tensor:
    tensor = convert_to_tensor(x)
    name = tensor.dtype if dtype is None else dtype_for(dtype)
    if name == tensor.dtype:
        return tensor.alias()
    old, new = _width(tensor.dtype), _width(name)
    if old != new and (tensor.ndim == 0 or tensor.shape[-1] * old % new):
        raise ValueError(f"cannot view the last axis of {tensor.dtype} {tensor.shape} as {name}")
    words = (_ops.cast if tensor.dtype == "bool" else _ops.bitcast)(tensor, f"uint{old}")
    if old > new:
        parts = [_ops.cast(words >> shift, f"uint{new}") for shift in range(0, old, new)]
        words = _ops.stack(parts, -1).reshape(*tensor.shape[:-1], tensor.shape[-1] * old // new)
    elif old < new:
        wide, count = _ops.cast(words, f"uint{new}"), new // old
        parts = [wide[..., place::count] << (place * old) for place in range(count)]
        words = functools.reduce(bitwise_or, parts)
    return (_ops.cast if name == "bool" else _ops.bitcast)(words, name)
