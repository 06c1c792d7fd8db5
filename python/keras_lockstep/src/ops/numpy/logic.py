"""Comparisons, logic, and choices by them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from keras_lockstep.src.conversion import (
    Like,
    cast,
    convert_to_tensor,
    floats,
    is_float,
    on_host,
    promoted,
)
from keras_lockstep.src.logits import with_gaps
from keras_lockstep.src.ops.operands import as_dtype, paired
from lockstep import _ops
from lockstep._ops import Tensor

_Binary = Callable[[Like, Like], Tensor]


def _comparison(op: _Binary) -> _Binary:
    return lambda x1, x2: op(*paired(x1, x2)[:2])


def _logical(op: _Binary) -> _Binary:
    return lambda x1, x2: op(cast(x1, "bool"), cast(x2, "bool"))


equal = _comparison(_ops.equal)
not_equal = _comparison(_ops.not_equal)
less = _comparison(_ops.less)
less_equal = _comparison(_ops.less_equal)
greater = _comparison(_ops.greater)
greater_equal = _comparison(_ops.greater_equal)
logical_and = _logical(_ops.logical_and)
logical_or = _logical(_ops.logical_or)
logical_xor = _logical(_ops.logical_xor)


def logical_not(x: Like) -> Tensor:
    return _ops.logical_not(cast(x, "bool"))


def isfinite(x: Like) -> Tensor:
    return _ops.is_finite(convert_to_tensor(x))


def isinf(x: Like) -> Tensor:
    return _ops.is_inf(convert_to_tensor(x))


def isnan(x: Like) -> Tensor:
    return _ops.is_nan(convert_to_tensor(x))


def isneginf(x: Like) -> Tensor:
    return _ops.equal(floats(x), -math.inf)


def isposinf(x: Like) -> Tensor:
    return _ops.equal(floats(x), math.inf)


def isreal(x: Like) -> Tensor:
    return _ops.full(convert_to_tensor(x).shape, 1, "bool")


def isclose(
    x1: Like, x2: Like, rtol: Like = 1e-5, atol: Like = 1e-8, equal_nan: bool = False
) -> Tensor:
    a, b = (floats(x) for x in promoted(x1, x2))
    is_near: Tensor = (_ops.abs(a - b) <= _ops.abs(b) * rtol + atol) & _ops.is_finite(b)
    close = (a == b) | is_near
    return close | (_ops.is_nan(a) & _ops.is_nan(b)) if equal_nan else close


def nonzero(x: Like) -> tuple[Tensor, ...]:
    return tuple(on_host("nonzero", np.nonzero, x))


def where(condition: Like, x1: Like = None, x2: Like = None) -> Any:
    if x1 is None and x2 is None:
        return nonzero(condition)
    a, b, dtype = paired(x1, x2)
    is_first = cast(condition, "bool")
    result = as_dtype(_ops.where(is_first, a, b), dtype)
    is_zeroing = type(x2) is int and x2 == 0
    return with_gaps(result, a, is_first) if is_zeroing and isinstance(a, Tensor) else result


def select(condlist: Sequence[Like], choicelist: Sequence[Like], default: Like = 0) -> Tensor:
    if len(condlist) != len(choicelist):
        raise ValueError(f"got {len(condlist)} conditions for {len(choicelist)} choices")
    result, *choices = promoted(default, *choicelist)
    for condition, choice in zip(condlist[::-1], choices[::-1], strict=True):
        result = where(condition, choice, result)
    return result


def nan_to_num(x: Like, nan: Like = 0.0, posinf: Like = None, neginf: Like = None) -> Tensor:
    y = convert_to_tensor(x)
    if not is_float(y.dtype):
        return y.alias()
    largest = float(ml_dtypes.finfo(y.dtype).max)  # type: ignore[no-untyped-call]
    for test, given, default in (
        (isnan, nan, 0.0),
        (isposinf, posinf, largest),
        (isneginf, neginf, -largest),
    ):
        y = _ops.where(test(y), cast(default if given is None else given, y.dtype), y)
    return y
