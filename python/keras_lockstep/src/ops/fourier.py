"""Fourier transforms, as products of matrices. A complex tensor is a pair of real ones."""

import math
from typing import Any

import numpy as np

from keras_lockstep.src.conversion import Like, cast, convert_to_tensor, is_float
from keras_lockstep.src.ops import numpy as knp
from lockstep import _ops
from lockstep._ops import Tensor

Pair = tuple[Tensor, Tensor]

# Up to this length, one product is quicker than two smaller ones with their transposes.
_LONGEST_DIRECT = 128


def _pair(x: Any) -> Pair:
    if not isinstance(x, tuple | list) or len(x) != 2:
        raise ValueError(f"Input `x` should be a tuple of two tensors - real and imaginary: {x}")
    real, imag = (convert_to_tensor(part) for part in x)
    if real.shape != imag.shape:
        raise ValueError(
            "Both the real and imaginary parts should have the same shape. "
            f"Received: {real.shape} and {imag.shape}"
        )
    if not (is_float(real.dtype) and is_float(imag.dtype)):
        raise ValueError(
            f"At least one tensor in input `x` is not of type float: {real.dtype}, {imag.dtype}"
        )
    return cast(real, "float32"), cast(imag, "float32")


def _roots(rows: int, columns: int, length: int) -> Pair:
    angles = np.outer(np.arange(rows), np.arange(columns)) % length * (-2 * math.pi / length)
    return cast(np.cos(angles), "float32"), cast(np.sin(angles), "float32")


def _swapped(x: Pair) -> Pair:
    return knp.swapaxes(x[0], -1, -2), knp.swapaxes(x[1], -1, -2)


def _transform(x: Pair) -> Pair:
    real, imag = x
    *batch, length = real.shape
    short = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
    if length <= _LONGEST_DIRECT or short == 1:
        cos, sin = _roots(length, length, length)
        return real @ cos - imag @ sin, real @ sin + imag @ cos
    # Cooley and Tukey's split: transform the columns, turn each element, transform the rows.
    grid = (*batch, short, length // short)
    real, imag = _transform(_swapped((real.reshape(grid), imag.reshape(grid))))
    cos, sin = _roots(length // short, short, length)
    real, imag = _swapped(_transform(_swapped((real * cos - imag * sin, real * sin + imag * cos))))
    return real.reshape(*batch, length), imag.reshape(*batch, length)


def _resized(x: Tensor, length: int) -> Tensor:
    return _ops.pad(x[..., :length], -1, 0, max(length - x.shape[-1], 0), "zeros")


def fft(x: Any) -> Pair:
    return _transform(_pair(x))


def fft2(x: Any) -> Pair:
    return _swapped(_transform(_swapped(fft(x))))


def ifft2(x: Any) -> Pair:
    # Swapping the two parts, before and after, turns the transform round.
    imag, real = fft2(_pair(x)[::-1])
    count = math.prod(real.shape[-2:])
    return real / count, imag / count


def rfft(x: Like, fft_length: int | None = None) -> Pair:
    signal = cast(x, "float32")
    length = signal.shape[-1] if fft_length is None else fft_length
    signal, bins = _resized(signal, length), length // 2 + 1
    if length <= 4 * _LONGEST_DIRECT:
        cos, sin = _roots(length, bins, length)
        return signal @ cos, signal @ sin
    real, imag = _transform((signal, knp.zeros_like(signal)))
    return real[..., :bins], imag[..., :bins]


def irfft(x: Any, fft_length: int | None = None) -> Tensor:
    real, imag = _pair(x)
    length = 2 * (real.shape[-1] - 1) if fft_length is None else fft_length
    # A bin also stands for its mirror image, unless it is its own.
    bins = np.arange(length)
    weights = np.where(2 * bins % length == 0, 1, 2 * (2 * bins < length)) / length
    return _transform((_resized(real, length) * weights, _resized(imag, length) * -weights))[0]


def _frame_positions(count: int, length: int, stride: int) -> Tensor:
    return _ops.expand_dims(_ops.arange(count, "int32") * stride, 1) + _ops.arange(length, "int32")


def extract_sequences(x: Like, sequence_length: int, sequence_stride: int) -> Tensor:
    signal = convert_to_tensor(x)
    count = max((signal.shape[-1] - sequence_length) // sequence_stride + 1, 0)
    positions = _frame_positions(count, sequence_length, sequence_stride)
    return _ops.gather(signal, positions, signal.ndim - 1, 0)


def _window(window: Like, length: int, fft_length: int) -> Tensor:
    if fft_length < length:
        raise ValueError(
            "`fft_length` must equal or larger than `sequence_length`. "
            f"Received: sequence_length={length}, fft_length={fft_length}"
        )
    if window is None:
        return _ops.full([fft_length], 1, "float32")
    if isinstance(window, str):
        if window not in ("hann", "hamming"):
            raise ValueError(
                f'If a string is passed to `window`, it must be "hann" or "hamming": {window}'
            )
        # They are periodic: a symmetric window that is one longer, without its end.
        symmetric = np.hanning if window == "hann" else np.hamming
        window = symmetric(length + 1)[:-1] if length > 1 else np.ones(1)
    values = cast(window, "float32")
    if values.shape != (length,):
        raise ValueError(f"The shape of `window` must be equal to [{length}], got {values.shape}")
    before = (fft_length - length) // 2
    return _ops.pad(values, 0, before, fft_length - length - before, "zeros")


def stft(
    x: Like,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: Like = "hann",
    center: bool = True,
) -> Pair:
    signal = convert_to_tensor(x)
    if signal.dtype != "float32":
        raise TypeError(f"Invalid input type. Expected `float32` or `float64`: {signal.dtype}")
    weights = _window(window, sequence_length, fft_length)
    if center:
        signal = _ops.pad(signal, -1, fft_length // 2, fft_length // 2, "reflect")
    return rfft(extract_sequences(signal, fft_length, sequence_stride) * weights)


def _overlap_added(frames: Tensor, stride: int) -> Tensor:
    *_, count, length = frames.shape
    rows = knp.moveaxis(frames, (-2, -1), (0, 1))
    positions = _frame_positions(count, length, stride)
    return _ops.moveaxis(_ops.segment_sum(rows, positions, length + stride * (count - 1)), 0, -1)


def istft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: int | None = None,
    window: Like = "hann",
    center: bool = True,
) -> Tensor:
    frames = irfft(x, fft_length)
    if frames.ndim < 2:
        raise ValueError(f"Input `x` must have at least 2 dimensions, got shape {x[0].shape}")
    weights = _window(window, sequence_length, fft_length)
    energies = _ops.broadcast_to(weights * weights, frames.shape[-2:])
    cover = _overlap_added(energies, sequence_stride)
    signal = _overlap_added(frames * weights, sequence_stride) / _ops.where(cover > 1e-10, cover, 1)
    if window is None:
        signal = signal * (fft_length / sequence_stride)
    start = fft_length // 2 if center else 0
    return signal[..., start : signal.shape[-1] - start if length is None else start + length]
