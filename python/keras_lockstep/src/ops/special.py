"""Special functions, as formulas of the engine's ops that are as exact as float32."""

import functools
import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from keras_lockstep.src.conversion import Like
from keras_lockstep.src.ops.operands import in_float32
from lockstep import _ops
from lockstep._ops import Tensor


@functools.cache
def _coefficients(f: Callable[[float], float], low: float, high: float) -> list[float]:
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(f), 16, [low, high])
    return [float(value) for value in np.polynomial.chebyshev.cheb2poly(series.coef)]


def _interpolated(f: Callable[[float], float], low: float, high: float, x: Tensor) -> Tensor:
    """A polynomial that follows a smooth f between `low` and `high`."""
    t = x * (2 / (high - low)) - (high + low) / (high - low)
    *rest, before, last = _coefficients(f, low, high)
    return functools.reduce(lambda y, next_: y * t + next_, rest[::-1], t * last + before)


def _magnitude(x: Tensor, most: float) -> Tensor:
    """|x| up to `most`, with a slope of 1 at 0."""
    size = _ops.where(x < 0, -x, x)
    return _ops.where(size > most, most, size)


def _scaled_erfc(t: float) -> float:
    z = 2 / t - 2
    return math.erfc(z) * math.exp(z * z) / t


def erfc(x: Like) -> Tensor:
    def formula(y: Tensor) -> Tensor:
        z = _magnitude(y, 11)
        t = 2 / (2 + z)
        tail = _ops.exp(-z * z) * t * _interpolated(_scaled_erfc, 2 / 13, 1, t)
        return _ops.where(y < 0, 2 - tail, tail)

    return in_float32(formula, x)


def _erfinv_ratio(u: float) -> float:
    x = math.sqrt(-math.expm1(3 - math.exp(u)))
    return NormalDist().inv_cdf((1 + x) / 2) / math.sqrt(2) / x


def erfinv(x: Like) -> Tensor:
    def formula(y: Tensor) -> Tensor:
        u = _ops.log(3 - _ops.log((1 - y) * (1 + y)))
        ratio = _interpolated(_erfinv_ratio, math.log(3), math.log(20), u)
        return y * _ops.where(_ops.abs(y) == 1, math.inf, ratio)

    return in_float32(formula, x)


def _scaled_i0(t: float) -> float:
    z = 4 / t - 4
    return float(np.i0(z)) * math.exp(-z) / math.sqrt(t)


def i0(x: Like) -> Tensor:
    def formula(y: Tensor) -> Tensor:
        z = _magnitude(y, 96)
        t, root = 4 / (4 + z), _ops.exp(z / 2)
        return root * (_ops.sqrt(t) * _interpolated(_scaled_i0, 0.04, 1, t)) * root

    return in_float32(formula, x)


def _stirling(z: Tensor) -> Tensor:
    """lgamma of positive numbers. The series needs large ones, so small ones are moved up by 4."""
    is_small = z < 4
    small = _ops.where(is_small, z, 1)
    w = _ops.where(is_small, z + 4, z)
    r = 1 / (w * w)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / w
    moved = _ops.where(is_small, _ops.log(small * (small + 1) * (small + 2) * (small + 3)), 0)
    return (w - 0.5) * (_ops.log(w) - 1) + (math.log(2 * math.pi) - 1) / 2 + series - moved


def lgamma(x: Like) -> Tensor:
    def formula(y: Tensor) -> Tensor:
        direct = _stirling(_ops.where(y < 0, 1 - y, y))
        sine = _ops.sin(_ops.where(y < 0, y - _ops.round(y), 0.5) * math.pi)
        reflected = math.log(math.pi) - _ops.log(_ops.abs(sine)) - direct
        return _ops.where(_ops.is_inf(y), math.inf, _ops.where(y < 0, reflected, direct))

    return in_float32(formula, x)


def _gammainc(a: Tensor, given: Tensor) -> Tensor:
    is_end = (given == 0) | (given == math.inf)
    x = _ops.where(is_end, 1, given)
    is_low = x < a + 1
    low, high = _ops.where(is_low, x, 0), _ops.where(is_low, a + 1, x)

    # A series below a + 1 and a continued fraction above, each from its last term to its first.
    def term(now: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        n = items[0] + 1
        return [1 + now[0] * low / (a + n), n * (n - a) / (high - a + 2 * n + 1 - now[1])], []

    start = [_ops.full(is_low.shape, 0, "float32")] * 2
    series, fraction = _ops.scan(term, start, [_ops.arange(400, "float32")], True)[0]
    scale = _ops.exp(a * _ops.log(x) - x - lgamma(a + 1))
    inside = _ops.where(is_low, scale * series, 1 - scale * a / (high - a + 1 - fraction))
    y = _ops.where(is_end, _ops.cast(given > 0, "float32"), inside)
    return _ops.where((a < 0) | _ops.is_nan(a) | ((a == 0) & (given == 0)), math.nan, y)


def gammainc(x1: Like, x2: Like) -> Tensor:
    return in_float32(_gammainc, x1, x2)
