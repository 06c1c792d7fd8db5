"""`keras.ops.linalg`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from keras.src import tree

from keras_lockstep.src.conversion import Like, cast, convert_to_tensor, floats, promoted
from keras_lockstep.src.ops import elimination
from keras_lockstep.src.ops import numpy as knp
from keras_lockstep.src.ops.decompositions import (
    eigh,
    lstsq,
    matrix_rank,
    pinv,
    qr,
    svd,
    transposed,
)
from keras_lockstep.src.ops.gradients import _or_zeros, _own_node
from keras_lockstep.src.ops.operands import axes_of
from lockstep import _ops
from lockstep._ops import Tensor

__all__ = [
    "cholesky",
    "cholesky_inverse",
    "det",
    "eig",
    "eigh",
    "inv",
    "jvp",
    "lstsq",
    "lu_factor",
    "matrix_power",
    "matrix_rank",
    "norm",
    "pinv",
    "qr",
    "solve",
    "solve_triangular",
    "svd",
]


def cholesky(a: Like, upper: bool = False) -> Tensor:
    x = floats(a)
    lower = elimination.cholesky((x + transposed(x)) / 2)
    if not (lower.is_traced or _ops.in_body()) and knp.any(_ops.is_nan(lower)):
        raise ValueError("the matrix is not positive definite")
    return transposed(lower) if upper else lower


def cholesky_inverse(a: Like, upper: bool = False) -> Tensor:
    x = floats(a)
    inverse = elimination.substitute(x, knp.eye(x.shape[-1], dtype=x.dtype), not upper)
    return inverse @ transposed(inverse) if upper else transposed(inverse) @ inverse


def det(a: Like) -> Tensor:
    x = floats(a)
    # These formulas have the right gradient for singular matrices too.
    if x.shape[-1] == 2:
        return knp.cross(x[..., 0, :], x[..., 1, :])
    if x.shape[-1] == 3:
        return knp.sum(x[..., 0, :] * knp.cross(x[..., 1, :], x[..., 2, :]), -1)
    return knp.prod(elimination.determinant_factors(x), -1)


def eig(x: Like) -> tuple[Tensor, Tensor]:
    raise NotImplementedError(
        "`eig` gives complex tensors, which Lockstep does not have. Use `eigh` if the matrix is "
        "symmetric, or else numpy.linalg.eig"
    )


def inv(a: Like) -> Tensor:
    x = floats(a)
    return elimination.solve(x, knp.eye(x.shape[-1], dtype=x.dtype))


def lu_factor(x: Like) -> tuple[Tensor, Tensor]:
    return elimination.lu(floats(x))


def _solved(method: Callable[[Tensor, Tensor], Tensor], a: Like, b: Like) -> Tensor:
    matrix, sides = (floats(x) for x in promoted(a, b))
    if sides.ndim in (1, matrix.ndim - 1):
        return method(matrix, sides[..., None])[..., 0]
    return method(matrix, sides)


def solve(a: Like, b: Like) -> Tensor:
    return _solved(elimination.solve, a, b)


def solve_triangular(a: Like, b: Like, lower: bool = False) -> Tensor:
    return _solved(lambda matrix, sides: elimination.substitute(matrix, sides, lower), a, b)


def matrix_power(a: Like, n: int) -> Tensor:
    x = inv(a) if n < 0 else convert_to_tensor(a)
    if n == 0:
        return _ops.broadcast_to(knp.eye(x.shape[-1], dtype=x.dtype), x.shape)
    if abs(n) == 1:
        return x.alias()
    even = matrix_power(cast(x @ x, x.dtype), abs(n) // 2)
    return cast(even @ x, x.dtype) if n % 2 else even


def _vector_norm(x: Tensor, ord: Any, axes: list[int]) -> Tensor:
    if isinstance(ord, str):
        raise ValueError(f"Invalid order '{ord}' for vector norm.")
    if ord is None or ord == 2:
        return _ops.sqrt(knp.sum(_ops.square(x), axes, True))
    if ord in (math.inf, -math.inf):
        return (knp.max if ord > 0 else knp.min)(_ops.abs(x), axes, True)
    if ord in (0, 1):
        return knp.sum(_ops.abs(x) if ord else _ops.cast(x != 0, x.dtype), axes, True)
    return _ops.pow(knp.sum(_ops.abs(x) ** ord, axes, True), 1 / ord)


def _matrix_norm(x: Tensor, ord: Any, axes: list[int]) -> Tensor:
    if ord in (None, "fro"):
        return _vector_norm(x, 2, axes)
    if ord not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"Invalid order '{ord}' for matrix norm.")
    summary: Any = knp.sum if ord == "nuc" else knp.max if ord > 0 else knp.min
    if ord in ("nuc", 2, -2):
        values = svd(knp.moveaxis(x, axes, (-2, -1)), compute_uv=False)
        return knp.expand_dims(summary(values, -1), axes)
    sums = knp.sum(_ops.abs(x), axes[0] if abs(ord) == 1 else axes[1], True)
    return convert_to_tensor(summary(sums, axes, True))


def norm(x: Like, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    tensor = floats(x)
    axes = axes_of(axis, tensor.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        kept = _vector_norm(tensor, ord, axes)
    elif len(axes) == 2:
        kept = _matrix_norm(tensor, ord, axes)
    else:
        raise ValueError(f"a norm is over one axis or two, got {axis} for shape {tensor.shape}")
    return kept if keepdims else knp.squeeze(kept, axes)


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    given = tree.map_structure(_own_node, tuple(primals))
    inputs, directions = tree.flatten(given), tree.flatten(tuple(tangents))
    if [x.shape for x in inputs] != [convert_to_tensor(x).shape for x in directions]:
        raise ValueError("jvp needs a tangent of the same shape for each primal")
    result, *aux = fun(*given) if has_aux else (fun(*given),)
    outputs = [convert_to_tensor(y) for y in tree.flatten(result)]
    # A gradient is linear in its cotangents, so its own gradient by them is the forward derivative.
    cotangents = [_own_node(knp.zeros_like(y)) for y in outputs]
    pulled = _ops.pull_back(outputs, cotangents, inputs)
    used = [(g, cast(d, g.dtype)) for g, d in zip(pulled, directions, strict=True) if g is not None]
    pushed = _ops.pull_back([g for g, _ in used], [d for _, d in used], cotangents)
    changes = [_or_zeros(*pair) for pair in zip(pushed, outputs, strict=True)]
    return result, tree.pack_sequence_as(result, changes), *aux
