"""Arithmetic, element by element."""

import math
from collections.abc import Callable

from keras_lockstep.src.conversion import Like, convert_to_tensor, floats, is_float, promoted
from keras_lockstep.src.ops.operands import as_dtype, in_float32, paired, paired_floats
from lockstep import _ops
from lockstep._ops import Tensor

_Unary = Callable[[Like], Tensor]
_Binary = Callable[[Like, Like], Tensor]


def _of_floats(op: _Unary) -> _Unary:
    return lambda x: op(floats(x))


def _same_dtype(op: _Unary) -> _Unary:
    def apply(x: Like) -> Tensor:
        tensor = convert_to_tensor(x)
        return as_dtype(op(tensor), tensor.dtype)

    return apply


def _of_two_floats(op: _Binary) -> _Binary:
    return lambda x1, x2: op(*paired_floats(x1, x2))


def _of_two(op: _Binary, for_booleans: str = "bool") -> _Binary:
    def apply(x1: Like, x2: Like) -> Tensor:
        a, b, dtype = paired(x1, x2)
        return as_dtype(op(a, b), for_booleans if dtype == "bool" else dtype)

    return apply


arccos = _of_floats(_ops.acos)
arccosh = _of_floats(_ops.acosh)
arcsin = _of_floats(_ops.asin)
arcsinh = _of_floats(_ops.asinh)
arctan = _of_floats(_ops.atan)
arctanh = _of_floats(_ops.atanh)
cbrt = _of_floats(_ops.cbrt)
ceil = _of_floats(_ops.ceil)
cos = _of_floats(_ops.cos)
cosh = _of_floats(_ops.cosh)
exp = _of_floats(_ops.exp)
exp2 = _of_floats(_ops.exp2)
expm1 = _of_floats(_ops.expm1)
floor = _of_floats(_ops.floor)
log = _of_floats(_ops.log)
log10 = _of_floats(_ops.log10)
log1p = _of_floats(_ops.log1p)
log2 = _of_floats(_ops.log2)
reciprocal = _of_floats(lambda x: _ops.divide(1, x))
sin = _of_floats(_ops.sin)
sinh = _of_floats(_ops.sinh)
sqrt = _of_floats(_ops.sqrt)
tan = _of_floats(_ops.tan)
tanh = _of_floats(_ops.tanh)

abs = absolute = _same_dtype(_ops.abs)
conj = conjugate = copy = real = _same_dtype(Tensor.alias)
imag = _same_dtype(lambda x: _ops.full(x.shape, 0, x.dtype))
negative = _same_dtype(_ops.negative)
sign = _same_dtype(_ops.sign)
trunc = _same_dtype(lambda x: _ops.trunc(x) if is_float(x.dtype) else x.alias())

add = _of_two(_ops.add)
subtract = _of_two(_ops.subtract)
multiply = _of_two(_ops.multiply)
maximum = _of_two(_ops.maximum)
minimum = _of_two(_ops.minimum)
mod = _of_two(_ops.mod, "int32")
floor_divide = _of_two(_ops.floor_divide, "int32")

arctan2 = _of_two_floats(_ops.atan2)
divide = true_divide = _of_two_floats(_ops.divide)
divide_no_nan = _of_two_floats(_ops.divide_no_nan)
hypot = _of_two_floats(_ops.hypot)
logaddexp = _of_two_floats(_ops.logaddexp)


def square(x: Like) -> Tensor:
    tensor = convert_to_tensor(x)
    return _ops.square(tensor) if is_float(tensor.dtype) else _ops.multiply(tensor, tensor)


def power(x1: Like, x2: Like) -> Tensor:
    a, b, dtype = paired(x1, x2)
    if is_float(dtype):
        return _ops.pow(a, b)
    if type(x2) is int and x2 < 0:
        raise TypeError(f"integers cannot be raised to a negative power, got {x2}")
    base = convert_to_tensor(a, "int32" if dtype == "bool" else dtype)
    # Only 0, 1 and -1 have higher powers that fit, and for those the last bit decides.
    exponent = convert_to_tensor(b, "int32")
    exponent = _ops.where(exponent > 63, 62 + (exponent & 1), exponent)
    result = _ops.full((), 1, base.dtype)
    for bit in range(6):
        result = _ops.where((exponent & (1 << bit)) != 0, result * base, result)
        base = base * base
    return result


def clip(x: Like, x_min: Like, x_max: Like) -> Tensor:
    y = convert_to_tensor(x)
    y = _ops.cast(y, "int32") if y.dtype == "bool" else y.alias()
    y = y if x_min is None else maximum(y, x_min)
    return y if x_max is None else minimum(y, x_max)


def round(x: Like, decimals: int = 0) -> Tensor:
    tensor, scale = convert_to_tensor(x), 10.0**decimals
    if not is_float(tensor.dtype) and decimals >= 0:
        return tensor.alias()
    if decimals == 0:
        return _ops.round(tensor)
    if decimals < 0:
        unit = 10.0**-decimals
        return as_dtype(in_float32(lambda y: _ops.round(y / unit) * unit, tensor), tensor.dtype)
    return in_float32(lambda y: _ops.round(y * scale) / scale, tensor)


def sinc(x: Like) -> Tensor:
    def formula(y: Tensor) -> Tensor:
        angle = _ops.where(y == 0, 1, y * math.pi)
        return _ops.where(y == 0, 1, _ops.sin(angle) / angle)

    return in_float32(formula, x)


def logaddexp2(x1: Like, x2: Like) -> Tensor:
    unit = math.log(2)
    return in_float32(lambda a, b: _ops.logaddexp(a * unit, b * unit) / unit, x1, x2)


def heaviside(x1: Like, x2: Like) -> Tensor:
    x, at_zero = (floats(x) for x in promoted(x1, x2))
    return _ops.where(x == 0, at_zero, _ops.where(_ops.is_nan(x), x, _ops.cast(x > 0, x.dtype)))


def ldexp(x1: Like, x2: Like) -> Tensor:
    x, exponent = floats(x1), convert_to_tensor(x2)
    if "int" not in exponent.dtype:
        raise TypeError(f"the exponent of ldexp must be an integer, got {exponent.dtype}")
    # A power of two is exact when it is made from its bits. Three of them span all floats.
    left, y = _ops.cast(exponent, "int32"), as_dtype(x, "float32")
    for _ in range(3):
        part = clip(left, -126, 127)
        y, left = y * _ops.bitcast((part + 127) << 23, "float32"), left - part
    return as_dtype(y, x.dtype)


def gcd(x1: Like, x2: Like) -> Tensor:
    a, b = (absolute(x) for x in promoted(x1, x2))
    if "int" not in a.dtype:
        raise ValueError(f"gcd and lcm take integers, got {a.dtype}")

    def step(now: list[Tensor]) -> list[Tensor]:
        larger, smaller = now
        return [_ops.where(smaller == 0, larger, smaller), larger % maximum(smaller, 1)]

    start = [a + b * 0, b + a * 0]
    return _ops.while_loop(lambda now: _ops.any(now[1] != 0, [], False), step, start, None)[0]


def lcm(x1: Like, x2: Like) -> Tensor:
    a, b = promoted(x1, x2)
    return absolute(a * (b // maximum(gcd(a, b), 1)))
