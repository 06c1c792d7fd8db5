"""New tensors: filled ones, ranges and windows."""

from typing import Any

import numpy as np
from keras.src.backend.common.dtypes import result_type

from keras_lockstep.src.conversion import (
    Like,
    cast,
    convert_to_numpy,
    convert_to_tensor,
    dtype_for,
    floats,
    integers,
    is_float,
    is_number,
    promoted,
)
from keras_lockstep.src.ops.operands import as_dtype
from lockstep import _ops
from lockstep._ops import Tensor


def array(x: Like, dtype: Any = None) -> Tensor:
    return convert_to_tensor(x, dtype).alias()


def full(shape: Any, fill_value: Like, dtype: Any = None) -> Tensor:
    name = dtype_for(dtype)
    if type(fill_value) is int or (type(fill_value) is float and is_float(name)):
        return _ops.full(integers(shape), fill_value, name)
    return _ops.broadcast_to(cast(fill_value, name), integers(shape))


def zeros(shape: Any, dtype: Any = None) -> Tensor:
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: Any = None) -> Tensor:
    return full(shape, 1, dtype)


empty = zeros


def full_like(x: Like, fill_value: Like, dtype: Any = None) -> Tensor:
    tensor = convert_to_tensor(x)
    return full(tensor.shape, fill_value, dtype or tensor.dtype)


def zeros_like(x: Like, dtype: Any = None) -> Tensor:
    return full_like(x, 0, dtype)


def ones_like(x: Like, dtype: Any = None) -> Tensor:
    return full_like(x, 1, dtype)


def _diagonal_numbers(rows: Like, columns: Like) -> Tensor:
    """0 on the main diagonal, 1 on the one above it, and so on."""
    across = _ops.arange(int(rows if columns is None else columns), "int32")
    return across - _ops.expand_dims(_ops.arange(int(rows), "int32"), 1)


def eye(N: Like, M: Like = None, k: Like = 0, dtype: Any = None) -> Tensor:
    return _ops.cast(_diagonal_numbers(N, M) == k, dtype_for(dtype))


def identity(n: Like, dtype: Any = None) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: Like, M: Like = None, k: Like = 0, dtype: Any = None) -> Tensor:
    return _ops.cast(_diagonal_numbers(N, M) <= k, dtype_for(dtype))


def arange(start: Like, stop: Like = None, step: Like = None, dtype: Any = None) -> Tensor:
    given = [x for x in (start, stop, step) if x is not None]
    name = dtype_for(dtype or result_type(*(getattr(x, "dtype", type(x)) for x in given)))
    ends = (0, start) if stop is None else (start, stop)
    first, last, stride = (
        x if is_number(x) else convert_to_numpy(x).item()
        for x in (*ends, 1 if step is None else step)
    )
    if stride == 0:
        raise ValueError("the step of arange must not be 0")
    if (first, stride) == (0, 1) and type(last) is int:
        return _ops.arange(max(last, 0), name)
    return cast(np.arange(first, last, stride), name)


def linspace(
    start: Like,
    stop: Like,
    num: Like = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    count = int(num)
    if count < 0:
        raise ValueError(f"the number of samples must not be negative, got {num}")
    first, last = (floats(x) for x in promoted(start, stop))
    name = dtype_for(dtype or first.dtype)
    first, last = as_dtype(first, "float32"), as_dtype(last, "float32")
    gaps = count - 1 if endpoint else count
    step = (last - first) / gaps if gaps > 0 else (last - first) * float("nan")
    places = _ops.reshape(_ops.arange(count, "float32"), [count] + [1] * step.ndim)
    share = places / max(gaps, 1)
    values = first * (1 - share) + last * share
    if not is_float(name):
        values = _ops.floor(_ops.where(share == 1, last, first + places * step) if gaps else values)
    values = _ops.moveaxis(as_dtype(values, name), 0, axis)
    return (values, step) if retstep else values


def logspace(
    start: Like,
    stop: Like,
    num: Like = 50,
    endpoint: bool = True,
    base: Like = 10,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    exponents = linspace(start, stop, num, endpoint, dtype="float32", axis=axis)
    name = dtype_for(dtype or floats(promoted(start, stop)[0]).dtype)
    return as_dtype(_ops.pow(cast(base, "float32"), exponents), name)


def bartlett(x: Like) -> Tensor:
    return cast(np.bartlett(int(x)), dtype_for(None))


def kaiser(x: Like, beta: Like) -> Tensor:
    return cast(np.kaiser(int(x), float(beta)), dtype_for(None))


def meshgrid(*x: Like, indexing: str = "xy") -> list[Tensor]:
    lines = [convert_to_tensor(line) for line in x]
    if indexing not in ("xy", "ij"):
        raise ValueError(f"the indexing must be 'xy' or 'ij', got {indexing!r}")
    if any(line.ndim != 1 for line in lines):
        raise ValueError(f"meshgrid takes vectors, got shapes {[line.shape for line in lines]}")
    axes = list(range(len(lines)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [lines[axis].size for axis in axes]
    return [
        _ops.broadcast_to(_ops.reshape(line, [line.size] + [1] * (len(axes) - 1 - axis)), shape)
        for line, axis in zip(lines, axes, strict=True)
    ]


def vander(x: Like, N: int | None = None, increasing: bool = False) -> Tensor:
    column = _ops.expand_dims(convert_to_tensor(x), 1)
    count = column.size if N is None else N
    factors = _ops.where(_ops.arange(count, "int32") == 0, 1, column)
    powers = as_dtype(_ops.cumprod(factors, 1), factors.dtype)
    return powers if increasing else _ops.flip(powers, 1)
