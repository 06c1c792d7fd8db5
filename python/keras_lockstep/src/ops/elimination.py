"""Gaussian elimination as loops of the engine, so it runs inside a step and has gradients."""

from collections.abc import Callable

import numpy as np

from keras_lockstep.src.conversion import Like, floats
from lockstep import _ops
from lockstep._ops import Tensor


def _sweep(
    step: Callable[[Tensor, Tensor], tuple[Tensor, list[Tensor]]],
    matrix: Tensor,
    count: int,
    reverse: bool = False,
) -> tuple[Tensor, list[Tensor]]:
    def body(now: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        after, outputs = step(now[0], items[0])
        return [after], outputs

    last, stacked = _ops.scan(body, [matrix], [_ops.arange(count, "int32")], reverse)
    return last[0], stacked


def _row(x: Tensor, number: Tensor) -> Tensor:
    return _ops.gather(x, number.reshape(1), x.ndim - 2, 0)


def _column(x: Tensor, number: Tensor) -> Tensor:
    return _ops.gather(x, number.reshape(1), x.ndim - 1, 0)


def _numbers(x: Tensor) -> tuple[Tensor, Tensor]:
    """Those of the rows and of the columns."""
    rows, columns = (_ops.arange(size, "int32") for size in x.shape[-2:])
    return _ops.expand_dims(rows, 1), columns


def lu(x: Tensor) -> tuple[Tensor, Tensor]:
    """Both triangles in one matrix, and the row that each row was swapped with."""

    def step(a: Tensor, k: Tensor) -> tuple[Tensor, list[Tensor]]:
        rows, columns = _numbers(a)
        best = _ops.argmax(_ops.where(rows >= k, _ops.abs(_column(a, k)), -1), -2)
        is_best = rows == _ops.expand_dims(best, -1)
        top = _ops.gather(a, best, a.ndim - 2, a.ndim - 2)
        a = _ops.where(rows == k, top, _ops.where(is_best, _row(a, k), a))
        ratios = _ops.divide_no_nan(_column(a, k), _column(top, k))
        below = _ops.where(columns == k, ratios, _ops.where(columns > k, a - ratios * top, a))
        return _ops.where(rows > k, below, a), [_ops.squeeze(best, -1)]

    factors, (swaps,) = _sweep(step, x, min(x.shape[-2:]))
    return factors, _ops.moveaxis(swaps, 0, -1)


def determinant_factors(x: Like) -> Tensor:
    matrix = floats(x)
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise ValueError(f"a determinant needs square matrices, got shape {matrix.shape}")
    factors, swaps = lu(matrix)
    rows, columns = _numbers(matrix)
    pivots = _ops.sum(_ops.where(rows == columns, factors, 0), [-1], False)
    return _ops.where(swaps == columns, pivots, -pivots)


def _in_one_batch(a: Tensor, b: Tensor) -> list[Tensor]:
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot solve a system of shape {a.shape} for shape {b.shape}")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return [_ops.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b)]


def substitute(a: Tensor, b: Tensor, lower: bool) -> Tensor:
    """Solves with one triangle of a."""

    def step(x: Tensor, k: Tensor) -> tuple[Tensor, list[Tensor]]:
        rows, column = _numbers(x)[0], _column(a, k)
        solved = _row(x, k) / _row(column, k)
        is_open = rows > k if lower else rows < k
        return _ops.where(rows == k, solved, x - _ops.where(is_open, column, 0) * solved), []

    return _sweep(step, _in_one_batch(a, b)[1], a.shape[-1], reverse=not lower)[0]


def solve(a: Tensor, b: Tensor) -> Tensor:
    size = a.shape[-1]
    both = lu(_ops.concatenate(_in_one_batch(a, b), -1))[0]
    return substitute(both[..., :size], both[..., size:], lower=False)


def cholesky(x: Tensor) -> Tensor:
    """The lower factor. It has NaNs unless x is positive definite."""

    def step(a: Tensor, k: Tensor) -> tuple[Tensor, list[Tensor]]:
        column = _column(a, k)
        factor = _ops.where(_numbers(a)[0] >= k, column, 0) / _ops.sqrt(_row(column, k))
        flat = _ops.squeeze(factor, -1)
        return a - factor * _ops.expand_dims(flat, -2), [flat]

    return _ops.moveaxis(_sweep(step, x, x.shape[-1])[1][0], 0, -1)
