"""The functions of `keras.ops` for segments, ranks and distances, with the special functions."""

import math
from collections.abc import Callable
from typing import Any

from keras_lockstep.src.conversion import Like, cast, convert_to_tensor, floats, on_host, promoted
from keras_lockstep.src.ops import core
from keras_lockstep.src.ops import numpy as knp
from keras_lockstep.src.ops.fourier import (
    extract_sequences,
    fft,
    fft2,
    ifft2,
    irfft,
    istft,
    rfft,
    stft,
)
from keras_lockstep.src.ops.operands import as_dtype
from keras_lockstep.src.ops.special import erfc, erfinv, gammainc, lgamma
from lockstep import _ops
from lockstep._ops import Tensor

__all__ = [
    "cdist",
    "erf",
    "erfc",
    "erfinv",
    "extract_sequences",
    "fft",
    "fft2",
    "gammainc",
    "ifft2",
    "in_top_k",
    "irfft",
    "istft",
    "lgamma",
    "logdet",
    "logsumexp",
    "rfft",
    "rsqrt",
    "segment_max",
    "segment_min",
    "segment_prod",
    "segment_sum",
    "stft",
    "top_k",
]


def _by_segment(op: Callable[[Tensor, Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def apply(
        data: Like, segment_ids: Like, num_segments: Like = None, sorted: bool = False
    ) -> Tensor:
        x, ids = convert_to_tensor(data), cast(segment_ids, "int32")
        if num_segments is None:
            num_segments = on_host("a segment without num_segments", lambda a: a.max() + 1, ids)
        # Keras drops the rows whose ids are out of range. They go to a segment of their own.
        count = int(num_segments)
        ids = _ops.where((ids < 0) | (ids > count), count, ids)
        return as_dtype(op(x, ids, count + 1)[:count], x.dtype)

    return apply


def _segment_min(x: Tensor, ids: Tensor, count: int) -> Tensor:
    reverse = _ops.negative if "float" in x.dtype else _ops.bitwise_not
    return reverse(_ops.segment_max(reverse(x), ids, count))


def _segment_prod(x: Tensor, ids: Tensor, count: int) -> Tensor:
    ones = _ops.full((count, *x.shape[1:]), 1, x.dtype)
    return core.scatter_update(ones, _ops.expand_dims(ids, 1), x, "mul")


segment_sum = _by_segment(_ops.segment_sum)
segment_max = _by_segment(_ops.segment_max)
segment_min = _by_segment(_segment_min)
segment_prod = _by_segment(_segment_prod)


def top_k(x: Like, k: int, sorted: bool = True, is_stable: bool = True) -> tuple[Tensor, Tensor]:
    return _ops.top_k(convert_to_tensor(x), int(k))


def in_top_k(targets: Like, predictions: Like, k: int) -> Tensor:
    scores = convert_to_tensor(predictions)
    own = knp.take_along_axis(scores, knp.expand_dims(targets, -1), -1)
    return knp.sum(scores > knp.where(_ops.is_nan(own), -math.inf, own), -1) < k


def logsumexp(x: Like, axis: Any = None, keepdims: bool = False) -> Tensor:
    return knp.reduced(_ops.logsumexp, floats(x), axis, keepdims)


def cdist(x: Like, y: Like) -> Tensor:
    a, b = (floats(points) for points in promoted(x, y))
    if a.ndim < 2 or b.ndim < 2:
        raise ValueError(f"`cdist` inputs must have rank >= 2, got {a.shape} and {b.shape}")
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"Last dimension of inputs to `cdist` must match: {a.shape}, {b.shape}")
    return _ops.sqrt(knp.sum(_ops.square(_ops.expand_dims(a, -2) - _ops.expand_dims(b, -3)), -1))


def rsqrt(x: Like) -> Tensor:
    return _ops.rsqrt(floats(x))


def erf(x: Like) -> Tensor:
    return _ops.erf(floats(x))


def logdet(x: Like) -> Tensor:
    return knp.slogdet(x)[1]
