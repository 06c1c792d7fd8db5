"""Cross-entropies, which use the logits wherever there are any, and the encodings of labels."""

import math
from typing import Any

from keras.src.backend.common.backend_utils import canonicalize_axis
from keras.src.backend.config import epsilon

from keras_lockstep.src.conversion import Like, cast, convert_to_tensor, dtype_for, floats, is_float
from keras_lockstep.src.logits import mask_behind, origin_of
from lockstep import _ops
from lockstep._ops import Tensor


def one_hot(
    x: Like, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Tensor:
    ids = convert_to_tensor(x, sparse=sparse)
    if is_float(ids.dtype):
        ids = _ops.where(ids == _ops.floor(ids), ids, -1)
    hot = _ops.one_hot(cast(ids, "int32"), int(num_classes), dtype_for(dtype))
    return _ops.moveaxis(hot, -1, axis)


def multi_hot(
    x: Like, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Tensor:
    ids = cast(x, "int32")
    hot = one_hot(ids, num_classes, axis, "bool", sparse)
    return _ops.cast(_ops.any(hot, [1 if ids.ndim > 1 else 0], False), dtype_for(dtype))


def _shapes_error(rule: str, target: Tensor, output: Tensor) -> ValueError:
    return ValueError(
        f"Arguments `target` and `output` must {rule}. "
        f"Received: target.shape={target.shape}, output.shape={output.shape}"
    )


def _clipped(probabilities: Tensor) -> Tensor:
    return _ops.minimum(_ops.maximum(probabilities, epsilon()), 1 - epsilon())


def _log_probabilities(output: Tensor, from_logits: bool, axis: int) -> Tensor:
    if from_logits:
        return _ops.log_softmax(output, axis)
    origin = origin_of(output)
    if origin and origin.axis == canonicalize_axis(axis, output.ndim) - output.ndim:
        return _ops.log_softmax(origin.logits, axis)
    if origin and origin.axis is None:
        return _ops.log_softmax(-_ops.softplus(-origin.logits), axis)
    return _ops.log(_clipped(output / _ops.sum(output, [axis], True)))


def categorical_crossentropy(
    target: Like, output: Like, from_logits: bool = False, axis: int = -1
) -> Tensor:
    target, output = convert_to_tensor(target), floats(output)
    if target.shape != output.shape:
        raise _shapes_error("have the same shape", target, output)
    if output.ndim < 1:
        raise _shapes_error("be at least rank 1", target, output)
    logs = _log_probabilities(output, from_logits, axis)
    # A class that the model rules out costs nothing unless it is a target.
    logs = _ops.where((target == 0) & (logs == -math.inf), 0, logs)
    return -_ops.sum(target * logs, [axis], False)


def _check_labels(labels: Tensor, classes: int, mask: Like) -> None:
    """Keras has already put 0 in the place of `ignore_class`."""
    if mask is not None and tuple(mask.shape) == labels.shape:
        labels = _ops.where(cast(mask, "bool"), labels, 0)
    labels = labels if is_float(labels.dtype) else cast(labels, "int32")
    _ops.check(
        (labels >= 0) & (labels < classes),
        labels,
        f"the label {{}} is outside the range 0 to {classes - 1} of the model's {classes} classes",
    )
    if is_float(labels.dtype):
        message = "the label {} is not the number of a class"
        _ops.check(labels == _ops.floor(labels), labels, message)


def sparse_categorical_crossentropy(
    target: Like, output: Like, from_logits: bool = False, axis: int = -1
) -> Tensor:
    labels, output = convert_to_tensor(target), floats(output)
    if output.ndim < 1:
        raise ValueError(
            f"Argument `output` must be at least rank 1. Received: output.shape={output.shape}"
        )
    if labels.ndim == output.ndim and labels.shape[axis] == 1:
        labels = _ops.squeeze(labels, axis)
    logs = _ops.moveaxis(_log_probabilities(output, from_logits, axis), axis, -1)
    if labels.shape != logs.shape[:-1]:
        raise _shapes_error("have the same shape up until the last dimension", labels, output)
    classes = logs.shape[-1]
    _check_labels(labels, classes, mask_behind(output))
    chosen = _ops.where(_ops.one_hot(cast(labels, "int32"), classes, "bool"), logs, 0)
    return -_ops.sum(chosen if chosen.dtype == "float64" else cast(chosen, "float32"), [-1], False)


def _log_odds_of_classes(logits: Tensor) -> Tensor:
    """Only the likeliest class can be near 1. What it lacks is the sum of the others."""
    logs = _ops.maximum(_ops.log_softmax(cast(logits, "float32"), -1), -1e20)
    is_top = _ops.one_hot(_ops.argmax(logits, -1), logits.shape[-1], "bool")
    others = _ops.where(is_top, -1e30, logs)
    rest = _ops.where(is_top, _ops.logsumexp(others, [-1], True), _ops.log1p(-_ops.exp(others)))
    return cast(logs - rest, logits.dtype)


def _log_odds(probabilities: Tensor) -> Tensor | None:
    origin = origin_of(probabilities)
    if origin is None or origin.axis is None:
        return None if origin is None else origin.logits
    if origin.axis == -1 and probabilities.shape[-1] > 1 and not origin.has_gaps:
        return _log_odds_of_classes(origin.logits)
    return None


def binary_crossentropy(target: Like, output: Like, from_logits: bool = False) -> Tensor:
    output = floats(output)
    targets = cast(target, output.dtype)
    if targets.shape != output.shape:
        raise _shapes_error("have the same shape", targets, output)
    logits = output if from_logits else _log_odds(output)
    if logits is not None:
        return targets * _ops.softplus(-logits) + (1 - targets) * _ops.softplus(logits)
    p = _clipped(output)
    return -(targets * _ops.log(p) + (1 - targets) * _ops.log(1 - p))


def psnr(x1: Like, x2: Like, max_val: Like) -> Tensor:
    a, b = floats(x1), floats(x2)
    if a.shape != b.shape:
        raise ValueError(f"Input shapes {a.shape} and {b.shape} must match for PSNR calculation.")
    error = _ops.mean(_ops.square(a - b), [], False)
    return 20 * _ops.log10(cast(max_val, b.dtype)) - 10 * _ops.log10(error)
