"""Products of vectors, matrices and tensors."""

import math
from typing import Any

from keras_lockstep.src.conversion import Like, convert_to_tensor, integers, promoted
from keras_lockstep.src.ops import elimination
from keras_lockstep.src.ops.numpy import shaping
from keras_lockstep.src.ops.operands import as_dtype, axes_of, with_rank
from lockstep import _ops
from lockstep._ops import Tensor


def _factors(*operands: Like) -> tuple[list[Tensor], str]:
    """With the dtype of their product, which is wider for quantized ones."""
    tensors = promoted(*operands)
    is_quantized = tensors[0].dtype == "int8" and all(
        convert_to_tensor(x).dtype == "int8" for x in operands
    )
    return tensors, "int32" if is_quantized else tensors[0].dtype


def matmul(x1: Like, x2: Like) -> Tensor:
    (a, b), dtype = _factors(x1, x2)
    return as_dtype(_ops.matmul(a, b), dtype)


def einsum(subscripts: str, *operands: Like, **kwargs: Any) -> Tensor:
    # These only tell other back ends how to compute it.
    if unknown := set(kwargs) - {"optimize", "precision", "preferred_element_type"}:
        raise TypeError(f"einsum got unexpected arguments: {sorted(unknown)}")
    tensors, dtype = _factors(*operands)
    return as_dtype(_ops.einsum(subscripts.replace(" ", ""), tensors), dtype)


def tensordot(x1: Like, x2: Like, axes: Any = 2) -> Tensor:
    a, b = promoted(x1, x2)
    if not isinstance(axes, list | tuple):
        count = integers(axes)[0]
        axes = (range(-count, 0), range(count))
    of_a, of_b = axes_of(axes[0], a.ndim), axes_of(axes[1], b.ndim)
    summed = [a.shape[axis] for axis in of_a]
    if summed != [b.shape[axis] for axis in of_b]:
        raise ValueError(f"the axes {of_a} of {a.shape} do not fit the axes {of_b} of {b.shape}")
    left = shaping.moveaxis(a, of_a, range(-len(of_a), 0))
    right = shaping.moveaxis(b, of_b, range(len(of_b)))
    rows, columns = left.shape[: a.ndim - len(of_a)], right.shape[len(of_b) :]
    depth = math.prod(summed)
    product = _ops.matmul(left.reshape(*rows, depth), right.reshape(depth, math.prod(columns)))
    return _ops.reshape(as_dtype(product, a.dtype), rows + columns)


def dot(x1: Like, x2: Like) -> Tensor:
    a, b = promoted(x1, x2)
    return a * b if 0 in (a.ndim, b.ndim) else tensordot(a, b, (-1, max(b.ndim - 2, 0)))


def inner(x1: Like, x2: Like) -> Tensor:
    a, b = promoted(x1, x2)
    return a * b if 0 in (a.ndim, b.ndim) else tensordot(a, b, (-1, -1))


def vdot(x1: Like, x2: Like) -> Tensor:
    return dot(shaping.ravel(x1), shaping.ravel(x2))


def outer(x1: Like, x2: Like) -> Tensor:
    return _ops.expand_dims(shaping.ravel(x1), 1) * shaping.ravel(x2)


def kron(x1: Like, x2: Like) -> Tensor:
    a, b = promoted(x1, x2)
    a, b = with_rank(a, b.ndim), with_rank(b, a.ndim)
    blocks = shaping.expand_dims(a, range(1, 2 * a.ndim, 2))
    product = blocks * shaping.expand_dims(b, range(0, 2 * b.ndim, 2))
    return _ops.reshape(product, [m * n for m, n in zip(a.shape, b.shape, strict=True)])


def cross(
    x1: Like, x2: Like, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = (list(shaping.moveaxis(x, place, 0)) for x, place in ((x1, axisa), (x2, axisb)))
    if not {len(a), len(b)} <= {2, 3}:
        raise ValueError(
            f"cross takes 2 or 3-dimensional vectors, but they have {len(a)} and {len(b)} elements"
        )
    if len(a) == len(b) == 2:
        return a[0] * b[1] - a[1] * b[0]
    a, b = ([*x, _ops.full((), 0, x[0].dtype)] for x in (a, b))
    return _ops.stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


def slogdet(x: Like) -> tuple[Tensor, Tensor]:
    factors = elimination.determinant_factors(x)
    sign = _ops.prod(_ops.sign(factors), [-1], False)
    return sign, _ops.sum(_ops.log(_ops.abs(factors)), [-1], False)
