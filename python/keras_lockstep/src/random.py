"""`keras.random`. A number depends on the seed and its position alone, and so on no device."""

import math
from typing import Any

import ml_dtypes
from keras.src.random.seed_generator import SeedGenerator, draw_seed, make_default_seed

from keras_lockstep.src.conversion import (
    Like,
    cast,
    convert_to_tensor,
    dtype_for,
    floats,
    integers,
    is_number,
)
from keras_lockstep.src.ops import math as special
from lockstep import _ops
from lockstep._ops import Tensor

__all__ = [
    "SeedGenerator",
    "beta",
    "binomial",
    "categorical",
    "draw_seed",
    "dropout",
    "gamma",
    "make_default_seed",
    "normal",
    "randint",
    "seed_dtype",
    "shuffle",
    "truncated_normal",
    "uniform",
]

# Each is accepted 19 times in 20 at least, so all fail less than once in 10^10 times.
_GAMMA_TRIES = 8


def seed_dtype() -> str:
    return "uint32"


class _Draws:
    """The independent arrays of one seed, in turn."""

    def __init__(self, seed: Any, shape: Like, first: Tensor | None = None) -> None:
        self.seed = seed if isinstance(seed, Tensor) else draw_seed(seed)
        self.shape = integers(shape)
        self.number = _ops.full((), 0, "int32") if first is None else first
        words = _ops.bitcast(cast(self.seed, "uint32"), "int32")
        self._keys = [_ops.reshape(_ops.slice(words, 0, i, i + 1, 1), ()) for i in (0, 1)]
        self._is_fresh = True

    def bits(self, *leading: int) -> Tensor:
        if not self._is_fresh:
            self.number = self.number + 1
        self._is_fresh = False
        return _ops.random_bits([*leading, *self.shape], self._keys[0], self._keys[1], self.number)

    def wide_bits(self) -> Tensor:
        """63 of them."""
        high = _ops.cast(_ops.bitwise_and(self.bits(), 2**31 - 1), "int64")
        low = _ops.cast(_ops.bitcast(self.bits(), "uint32"), "int64")
        return _ops.add(_ops.multiply(high, 2**32), low)

    def uniform(self, *leading: int) -> Tensor:
        """The multiples of 2^-24 in [0, 1)."""
        return _ops.uniform_from_bits(self.bits(*leading))

    def normal(self, *leading: int, limit: float = math.inf) -> Tensor:
        centred = 2 * self.uniform(*leading) - (1 - 2**-24)
        return math.sqrt(2) * floats(special.erfinv(centred * math.erf(limit / math.sqrt(2))))

    def log_gamma(self, alpha: Like) -> Tensor:
        """By Marsaglia and Tsang (2000), for alpha + 1, and from there to alpha."""
        a = _ops.broadcast_to(cast(alpha, "float32"), self.shape)
        d, z = a + 2 / 3, self.normal(_GAMMA_TRIES)
        root = 1 + z * _ops.rsqrt(9 * d)
        log_v = 3 * _ops.log(_ops.where(root > 0, root, 1))
        bound = 0.5 * z * z + d * (log_v - _ops.expm1(log_v))
        is_accepted = (root > 0) & (_ops.log1p(-self.uniform(_GAMMA_TRIES)) < bound)
        chosen = _ops.full((), 0, "float32")
        for attempt in range(_GAMMA_TRIES):
            chosen = _ops.where(is_accepted[attempt], log_v[attempt], chosen)
        return _ops.log(d) + chosen + _ops.log1p(-self.uniform()) / a

    def beta(self, a: Like, b: Like) -> Tensor:
        return _ops.sigmoid(self.log_gamma(a) - self.log_gamma(b))


def _stretched(x: Tensor, factor: Like, offset: Like) -> Tensor:
    if not (is_number(factor) and factor == 1):
        x = x * cast(factor, x.dtype)
    return x if is_number(offset) and offset == 0 else x + cast(offset, x.dtype)


def normal(
    shape: Like, mean: Like = 0.0, stddev: Like = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return cast(_stretched(_Draws(seed, shape).normal(), stddev, mean), dtype_for(dtype))


def truncated_normal(
    shape: Like, mean: Like = 0.0, stddev: Like = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return cast(_stretched(_Draws(seed, shape).normal(limit=2), stddev, mean), dtype_for(dtype))


def uniform(
    shape: Like, minval: Like = 0.0, maxval: Like = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    name, unit = dtype_for(dtype), _Draws(seed, shape).uniform()
    if name in ("float16", "bfloat16"):
        # Rounding to so few digits would reach 1.
        levels = 2.0 ** ml_dtypes.finfo(name).nmant  # type: ignore[no-untyped-call]
        unit = _ops.floor(unit * levels) / levels
    low, high = (x if is_number(x) else cast(x, "float32") for x in (minval, maxval))
    return cast(_stretched(unit, high - low, low), name)


def randint(
    shape: Like, minval: Like, maxval: Like, dtype: Any = "int32", seed: Any = None
) -> Tensor:
    low, high = (
        _ops.full((), int(x), "int64") if is_number(x) else _ops.cast(convert_to_tensor(x), "int64")
        for x in (minval, maxval)
    )
    offsets = _ops.mod(_Draws(seed, shape).wide_bits(), _ops.maximum(_ops.subtract(high, low), 1))
    return _ops.cast(_ops.add(low, offsets), dtype_for(dtype))


def categorical(logits: Like, num_samples: int, dtype: Any = "int32", seed: Any = None) -> Tensor:
    scores = cast(logits, "float32")
    bits = _Draws(seed, (scores.shape[0], num_samples, scores.shape[1])).bits()
    return cast(_ops.argmax(scores[:, None] + _ops.gumbel_from_bits(bits), -1), dtype)


def dropout(inputs: Like, rate: Like, noise_shape: Like = None, seed: Any = None) -> Tensor:
    x = convert_to_tensor(inputs)
    if is_number(rate) and rate in (0, 1):
        return _ops.full(x.shape, 0, x.dtype) if rate else x
    given = x.shape if noise_shape is None else noise_shape
    shape = [x.shape[axis] if size is None else size for axis, size in enumerate(given)]
    x = floats(x)
    factor = (
        1 / (1 - rate)
        if is_number(rate)
        else cast(_ops.divide_no_nan(1, 1 - floats(rate)), x.dtype)
    )
    return _ops.where(_Draws(seed, shape).uniform() >= rate, x * factor, 0)


def shuffle(x: Like, axis: int = 0, seed: Any = None) -> Tensor:
    """Each line along the axis gets an order of its own, as on JAX."""
    lines = _ops.moveaxis(convert_to_tensor(x), axis, -1)
    order = _ops.argsort(_Draws(seed, lines.shape).wide_bits(), -1, False)
    return _ops.moveaxis(_ops.gather(lines, order, lines.ndim - 1, lines.ndim - 1), -1, axis)


def gamma(shape: Like, alpha: Like, dtype: Any = None, seed: Any = None) -> Tensor:
    return cast(_ops.exp(_Draws(seed, shape).log_gamma(alpha)), dtype_for(dtype))


def beta(shape: Like, alpha: Like, beta: Like, dtype: Any = None, seed: Any = None) -> Tensor:
    return cast(_Draws(seed, shape).beta(alpha, beta), dtype_for(dtype))


def binomial(
    shape: Like, counts: Like, probabilities: Like, dtype: Any = None, seed: Any = None
) -> Tensor:
    """The median of n uniform trials has a beta distribution, and settles half of them."""
    start = _Draws(seed, shape)

    def halve(state: list[Tensor]) -> list[Tensor]:
        number, successes, n, p = state
        draws, rank = _Draws(start.seed, start.shape, number), _ops.floor(n / 2) + 1
        median = draws.beta(rank, _ops.maximum(n + 1 - rank, 1))
        is_success = (n > 0) & ((median < p) | (p >= 1))
        return [
            draws.number + 1,
            successes + _ops.where(is_success, rank, 0),
            _ops.where(is_success, n - rank, rank - 1),
            _ops.where(
                is_success, 1 - _ops.divide_no_nan(1 - p, 1 - median), _ops.divide_no_nan(p, median)
            ),
        ]

    n, p = (
        _ops.broadcast_to(_ops.stop_gradient(cast(x, "float32")), start.shape)
        for x in (counts, probabilities)
    )
    is_valid = _ops.is_finite(n) & (n >= 0) & (p >= 0) & (p <= 1)
    none = _ops.where(is_valid, _ops.full((), 0, "float32"), math.nan)
    first = [start.number, none, _ops.where(is_valid, _ops.floor(n), 0), p]
    last = _ops.while_loop(lambda state: _ops.any(state[2] > 0, [], False), halve, first, None)
    return cast(last[1], dtype_for(dtype))
