"""The arguments of Keras's functions, as the engine's ops take them."""

from collections.abc import Callable
from typing import Any

from keras.src.backend.common.backend_utils import canonicalize_axis

from keras_lockstep.src.conversion import (
    Like,
    convert_to_tensor,
    floats,
    integers,
    is_float,
    is_number,
    promoted,
)
from lockstep import _ops
from lockstep._ops import Tensor


def _takes(x: Tensor, number: Any) -> bool:
    return is_float(x.dtype) or (type(number) is int and x.dtype != "bool")


def paired(x1: Like, x2: Like) -> tuple[Any, Any, str]:
    """Two operands, and the dtype that they meet in. A number stays one where it can."""
    a, b = (x if is_number(x) else convert_to_tensor(x) for x in (x1, x2))
    if isinstance(a, Tensor) and (a.dtype == b.dtype if isinstance(b, Tensor) else _takes(a, b)):
        return a, int(b) if type(b) is bool else b, a.dtype
    if isinstance(b, Tensor) and is_number(a) and _takes(b, a):
        return int(a) if type(a) is bool else a, b, b.dtype
    a, b = promoted(a, b)
    return a, b, a.dtype


def paired_floats(x1: Like, x2: Like) -> tuple[Any, Any]:
    a, b, dtype = paired(x1, x2)
    return (a, b) if is_float(dtype) else (floats(a), floats(b))


def as_dtype(x: Tensor, dtype: str) -> Tensor:
    return x if x.dtype == dtype else _ops.cast(x, dtype)


def in_float32(function: Callable[..., Tensor], *operands: Like) -> Tensor:
    """For a formula of many steps, whose result is rounded once."""
    tensors = [floats(x) for x in promoted(*operands)]
    return as_dtype(function(*(as_dtype(x, "float32") for x in tensors)), tensors[0].dtype)


def axes_of(axis: Any, rank: int) -> list[int]:
    """None means all of them."""
    if axis is None:
        return list(range(rank))
    axes = [canonicalize_axis(one, rank) for one in integers(axis)]
    if len(set(axes)) < len(axes):
        raise ValueError(f"an axis is repeated in {axis}")
    return axes


def along(x: Like, axis: int | None) -> tuple[Tensor, int]:
    """A tensor and one of its axes. None means all its elements in a row."""
    tensor = convert_to_tensor(x)
    if axis is None:
        return _ops.reshape(tensor, [tensor.size]), 0
    return tensor, canonicalize_axis(axis, tensor.ndim)


def with_rank(x: Like, rank: int) -> Tensor:
    """With axes of size 1 in front, if it has fewer."""
    tensor = convert_to_tensor(x)
    return _ops.reshape(tensor, (1,) * (rank - tensor.ndim) + tensor.shape)
