"""Resizing and scaling."""

import functools
import math
from collections.abc import Callable

from keras_lockstep.src.conversion import Like, cast, floats, integers
from keras_lockstep.src.ops.image.arguments import Images, expect_one_of
from lockstep import _ops
from lockstep._ops import Tensor

_INTERPOLATIONS = ("bilinear", "nearest", "lanczos3", "lanczos5", "bicubic")


def _in_proportion(x: Tensor, height: int, width: int, pads: bool, fill_value: Like) -> Tensor:
    fitting = (x.shape[2] * height // width, x.shape[1] * width // height)
    for axis, size in enumerate(fitting, 1):
        excess = x.shape[axis] - max(size, 1)
        if pads and excess < -1:
            shape = (*x.shape[:axis], -excess // 2, *x.shape[axis + 1 :])
            border = _ops.broadcast_to(cast(fill_value, x.dtype), shape)
            x = _ops.concatenate([border, x, border], axis)
        elif not pads and excess > 0:
            x = _ops.slice(x, axis, excess // 2, excess // 2 + max(size, 1), 1)
    return x


def resize(
    images: Like,
    size: Like,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: Like = 0.0,
    data_format: str | None = None,
) -> Tensor:
    expect_one_of(_INTERPOLATIONS, "interpolation", interpolation)
    expect_one_of(("constant",), "fill_mode", fill_mode)
    if pad_to_aspect_ratio and crop_to_aspect_ratio:
        raise ValueError(
            "Only one of `pad_to_aspect_ratio` & `crop_to_aspect_ratio` can be `True`."
        )
    if len(size) != 2:
        raise ValueError(f"Argument `size` must be a tuple of two elements. Received: size={size}")
    given, (height, width) = Images(images, data_format), integers(size)
    x = given.batch if interpolation == "nearest" else floats(given.batch)
    if pad_to_aspect_ratio or crop_to_aspect_ratio:
        x = _in_proportion(x, height, width, pad_to_aspect_ratio, fill_value)
    return given.as_given(_ops.resize_images(x, height, width, interpolation, antialias))


def _triangle(d: Tensor) -> Tensor:
    return _ops.maximum(1 - d, 0)


def _cubic(d: Tensor) -> Tensor:
    """Keys's, with a = -0.5."""
    far = _ops.where(d < 2, 2 + d * (d * (2.5 - 0.5 * d) - 4), 0)
    return _ops.where(d < 1, 1 + d * d * (1.5 * d - 2.5), far)


def _lanczos(radius: int, d: Tensor) -> Tensor:
    angle = math.pi * _ops.maximum(d, 1e-4)
    wave = radius * _ops.sin(angle) * _ops.sin(angle / radius) / (angle * angle)
    return _ops.where(d < radius, wave, 0)


_FILTERS: dict[str, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys(("linear", "bilinear", "trilinear"), _triangle),
    **dict.fromkeys(("cubic", "bicubic", "tricubic"), _cubic),
    "lanczos3": functools.partial(_lanczos, 3),
    "lanczos5": functools.partial(_lanczos, 5),
}


def scale_and_translate(
    images: Like,
    output_shape: Like,
    scale: Like,
    translation: Like,
    spatial_dims: Like,
    method: str,
    antialias: bool = True,
) -> Tensor:
    expect_one_of(tuple(_FILTERS), "method", method)
    x, shape = floats(images), integers(output_shape)
    if len(shape) != x.ndim:
        raise ValueError(f"the output shape {shape} must have the rank of the images {x.shape}")
    factors, shifts = cast(scale, "float32"), cast(translation, "float32")
    for axis, factor, shift in zip(integers(spatial_dims), factors, shifts, strict=True):
        size = x.shape[axis]
        centres = (_ops.arange(shape[axis], "float32") + 0.5 - shift) / factor - 0.5
        distances = abs(centres - _ops.arange(size, "float32")[:, None])
        weights = _FILTERS[method](distances * _ops.minimum(factor, 1) if antialias else distances)
        totals = _ops.sum(weights, [0], False)
        is_seen = (abs(totals) > 1e-4) & (centres >= -0.5) & (centres <= size - 0.5)
        weights = _ops.where(is_seen, weights / _ops.where(is_seen, totals, 1), 0)
        x = _ops.moveaxis(_ops.moveaxis(x, axis, -1) @ cast(weights, x.dtype), -1, axis)
    return x
