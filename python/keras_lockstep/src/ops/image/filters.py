"""Filters that treat each channel by itself. Beyond the edge lie zeros."""

import numpy as np

from keras_lockstep.src.conversion import Like, cast, floats
from keras_lockstep.src.ops.image.arguments import Images
from keras_lockstep.src.ops.layouts import per_axis
from lockstep import _ops
from lockstep._ops import Tensor


def _filtered(batch: Tensor, taps: Tensor) -> Tensor:
    kernel = _ops.broadcast_to(taps[..., None, None], (*taps.shape, 1, batch.shape[-1]))
    return _ops.conv(batch, cast(kernel, batch.dtype), [1], "same", [1])


def _bell(size: int, sigma: Tensor) -> Tensor:
    distances = (_ops.arange(size, "float32") - (size - 1) / 2) / sigma
    return _ops.softmax(-0.5 * distances * distances, 0)


def gaussian_blur(
    images: Like,
    kernel_size: Like = (3, 3),
    sigma: Like = (1.0, 1.0),
    data_format: str | None = None,
) -> Tensor:
    given = Images(images, data_format)
    down, across = map(_bell, per_axis(kernel_size, 2), _ops.broadcast_to(floats(sigma), [2]))
    blurred = _filtered(_filtered(floats(given.batch), down[:, None]), across[None])
    return given.as_given(cast(blurred, given.batch.dtype))


def sobel_edges(images: Like, data_format: str | None = None) -> Tensor:
    given, down = Images(images, data_format), np.outer([-1, 0, 1], [1, 2, 1])
    edges = [given.as_given(_filtered(floats(given.batch), floats(x))) for x in (down, down.T)]
    return cast(_ops.stack(edges, -1), given.batch.dtype)
