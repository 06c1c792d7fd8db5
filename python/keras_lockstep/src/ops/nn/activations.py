"""Activations. At a kink, the gradient is that of Keras on JAX."""

import math

from keras.src.backend.common.backend_utils import canonicalize_axis

from keras_lockstep.src.conversion import Like, convert_to_tensor, floats, promoted
from keras_lockstep.src.logits import Origin, remember
from lockstep import _ops
from lockstep._ops import Tensor

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def relu(x: Like) -> Tensor:
    x = convert_to_tensor(x)
    return _ops.relu(x) if "float" in x.dtype else _ops.maximum(*promoted(x, 0))


def relu6(x: Like) -> Tensor:
    positive = _ops.relu(floats(x))
    return _ops.where(positive >= 6, 6, positive)


def sigmoid(x: Like) -> Tensor:
    x = floats(x)
    return remember(_ops.sigmoid(x), Origin(x))


def sparse_sigmoid(x: Like) -> Tensor:
    return 0.5 * _ops.minimum(_ops.maximum(floats(x) + 1, 0), 2)


def tanh(x: Like) -> Tensor:
    return _ops.tanh(floats(x))


def tanh_shrink(x: Like) -> Tensor:
    return floats(x) - tanh(x)


def softplus(x: Like) -> Tensor:
    return _ops.softplus(floats(x))


def softsign(x: Like) -> Tensor:
    values = floats(x)
    return values / (_ops.abs(values) + 1)


def soft_shrink(x: Like, threshold: Like = 0.5) -> Tensor:
    x = floats(x)
    return _ops.where(x > threshold, x - threshold, _ops.where(x < -threshold, x + threshold, 0))


def hard_shrink(x: Like, threshold: Like = 0.5) -> Tensor:
    x = floats(x)
    return _ops.where(_ops.abs(x) > threshold, x, 0)


def sparse_plus(x: Like) -> Tensor:
    x = floats(x)
    return _ops.where(x <= -1, 0, _ops.where(x >= 1, x, _ops.square(x + 1) / 4))


def squareplus(x: Like, b: Like = 4) -> Tensor:
    x = floats(x)
    result: Tensor = (_ops.sqrt(_ops.square(x) + b) + x) / 2
    return result


def silu(x: Like) -> Tensor:
    x = floats(x)
    return _ops.multiply(x, _ops.sigmoid(x))


def log_sigmoid(x: Like) -> Tensor:
    return -_ops.softplus(-floats(x))


def leaky_relu(x: Like, negative_slope: Like = 0.2) -> Tensor:
    x = floats(x)
    return _ops.where(x >= 0, x, x * negative_slope)


def hard_sigmoid(x: Like) -> Tensor:
    return relu6(floats(x) + 3) / 6


def hard_silu(x: Like) -> Tensor:
    return floats(x) * hard_sigmoid(x)


def hard_tanh(x: Like) -> Tensor:
    x = convert_to_tensor(x)
    return _ops.where(x > 1, 1, x if x.dtype[0] == "u" else _ops.where(x < -1, -1, x))


def elu(x: Like, alpha: Like = 1.0) -> Tensor:
    x = floats(x)
    # The exponential of a large value would make the gradient NaN, though it is not chosen.
    return _ops.where(x > 0, x, _ops.expm1(_ops.where(x > 0, 0, x)) * alpha)


def selu(x: Like) -> Tensor:
    return _SELU_SCALE * elu(x, _SELU_ALPHA)


def celu(x: Like, alpha: Like = 1.0) -> Tensor:
    x = floats(x)
    return _ops.where(x > 0, x, _ops.expm1(_ops.where(x > 0, 0, x) / alpha) * alpha)


def gelu(x: Like, approximate: bool = True) -> Tensor:
    values = floats(x)
    if not approximate:
        return _ops.gelu(values)
    inner = math.sqrt(2 / math.pi) * (values + 0.044715 * _ops.square(values) * values)
    return values * (0.5 * (1 + _ops.tanh(inner)))


def glu(x: Like, axis: int = -1) -> Tensor:
    x = floats(x)
    size = x.shape[canonicalize_axis(axis, x.ndim)]
    if size % 2:
        raise ValueError(f"axis size must be divisible by 2. Received: x.shape={x.shape}")
    values, gates = _ops.slice(x, axis, 0, size // 2, 1), _ops.slice(x, axis, size // 2, size, 1)
    return values * _ops.sigmoid(gates)


def threshold(x: Like, threshold: Like, default_value: Like) -> Tensor:
    x = convert_to_tensor(x)
    return _ops.where(x > threshold, *promoted(x, default_value))


def softmax(x: Like, axis: int | None = -1) -> Tensor:
    x = floats(x)
    if axis is None:
        return _ops.reshape(_ops.softmax(_ops.reshape(x, [-1]), 0), x.shape)
    from_end = canonicalize_axis(axis, x.ndim) - x.ndim
    return remember(_ops.softmax(x, from_end), Origin(x, from_end))


def log_softmax(x: Like, axis: int | None = -1) -> Tensor:
    x = floats(x)
    if axis is None:
        return _ops.reshape(_ops.log_softmax(_ops.reshape(x, [-1]), 0), x.shape)
    return _ops.log_softmax(x, canonicalize_axis(axis, x.ndim))


def sparsemax(x: Like, axis: int = -1) -> Tensor:
    logits = _ops.moveaxis(floats(x), axis, -1)
    ordered = _ops.sort(logits, -1, True)
    counts = _ops.arange(logits.shape[-1], logits.dtype) + 1
    # Of the levels that would make the k largest add up to 1, the highest is the right one.
    level = _ops.max((_ops.cumsum(ordered, -1) - 1) / counts, [-1], True)
    return _ops.moveaxis(_ops.relu(logits - level), -1, axis)
