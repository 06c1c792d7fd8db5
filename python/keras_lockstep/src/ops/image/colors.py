"""Colour spaces."""

import ml_dtypes

from keras_lockstep.src.conversion import Like, cast, floats, is_float
from keras_lockstep.src.ops.image.arguments import Images
from lockstep import _ops
from lockstep._ops import Tensor


def rgb_to_grayscale(images: Like, data_format: str | None = None) -> Tensor:
    given = Images(images, data_format)
    if given.batch.shape[-1] not in (1, 3):
        raise ValueError(
            "Invalid channel size: expected 3 (RGB) or 1 (Grayscale). "
            f"Received input with shape: images.shape={images.shape}"
        )
    if given.batch.shape[-1] == 1:
        return given.as_given(given.batch)
    x = floats(given.batch)
    gray = _ops.sum(x * cast([0.2989, 0.587, 0.114], x.dtype), [-1], True)
    return given.as_given(cast(gray, given.batch.dtype))


def _planes(batch: Tensor) -> list[Tensor]:
    if not is_float(batch.dtype):
        raise ValueError(
            f"Invalid images dtype: expected float dtype. Received: images.dtype={batch.dtype}"
        )
    if batch.shape[-1] != 3:
        raise ValueError(f"Invalid channel size: expected 3. Received: {batch.shape[-1]}")
    return [batch[..., channel] for channel in range(3)]


def rgb_to_hsv(images: Like, data_format: str | None = None) -> Tensor:
    given = Images(images, data_format)
    red, green, blue = (
        _ops.where(abs(plane) < float(ml_dtypes.finfo(plane.dtype).eps), 0, plane)  # type: ignore[no-untyped-call]
        for plane in _planes(given.batch)
    )
    value = _ops.maximum(_ops.maximum(red, green), blue)
    chroma = value - _ops.minimum(_ops.minimum(red, green), blue)
    saturation = _ops.where(value > 0, chroma / _ops.where(value > 0, value, 1), 0)
    unit = _ops.where(chroma > 0, chroma, 1)
    sixths = _ops.where(value == green, (blue - red) / unit + 2, (red - green) / unit + 4)
    hue = _ops.where(chroma > 0, _ops.where(value == red, (green - blue) / unit, sixths) / 6, 0)
    return given.as_given(_ops.stack([_ops.where(hue < 0, hue + 1, hue), saturation, value], -1))


def hsv_to_rgb(images: Like, data_format: str | None = None) -> Tensor:
    given = Images(images, data_format)
    hue, saturation, value = _planes(given.batch)
    sixths = hue % 1 * 6
    ramps = _ops.stack([abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)], -1)
    pure = _ops.minimum(_ops.maximum(ramps, 0), 1)
    return given.as_given(value[..., None] * (1 - saturation[..., None] * (1 - pure)))
