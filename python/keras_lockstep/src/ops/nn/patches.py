"""Moving pixels between an image's axes and its channels."""

import numpy as np

from keras_lockstep.src.conversion import Like, convert_to_tensor
from keras_lockstep.src.ops.layouts import is_channels_first, per_axis
from lockstep import _ops
from lockstep._ops import Tensor


def _pixels_of_patches(size: Like, kernel_size: Like, dilation: Like, stride: Like) -> Tensor:
    """(taps, patches): the place of each in a flattened image."""
    rows, columns = (
        np.arange(taps)[:, None] * gap + np.arange(0, length - (taps - 1) * gap, step)
        for length, taps, gap, step in zip(
            size, *(per_axis(value, 2) for value in (kernel_size, dilation, stride)), strict=True
        )
    )
    places = rows[:, None, :, None] * size[1] + columns[None, :, None, :]
    return convert_to_tensor(places.reshape(len(rows) * len(columns), -1), "int32")


def unfold(
    input: Like, kernel_size: Like, dilation: Like = 1, padding: Like = 0, stride: Like = 1
) -> Tensor:
    x = convert_to_tensor(input)
    for axis, margin in enumerate(per_axis(padding, 2), 2):
        x = _ops.pad(x, axis, margin, margin, "zeros")
    places = _pixels_of_patches(x.shape[2:], kernel_size, dilation, stride)
    patches = _ops.gather(_ops.reshape(x, (*x.shape[:2], -1)), places, 2, 0)
    return _ops.reshape(patches, (x.shape[0], -1, places.shape[1]))


def fold(
    x: Like,
    output_size: Like,
    kernel_size: Like,
    dilation: Like = 1,
    padding: Like = 0,
    stride: Like = 1,
) -> Tensor:
    x = convert_to_tensor(x)
    (height, width), (top, left) = per_axis(output_size, 2), per_axis(padding, 2)
    size = (height + 2 * top, width + 2 * left)
    places = _pixels_of_patches(size, kernel_size, dilation, stride)
    shape = (x.shape[0], x.shape[1] // places.shape[0])
    blank = _ops.full((*shape, size[0] * size[1]), 0, x.dtype)
    sums = _ops.scatter(blank, places, _ops.reshape(x, shape + places.shape), "add", 2)
    return _ops.reshape(sums, shape + size)[:, :, top : top + height, left : left + width]


def _regrouped(x: Tensor, parts: list[int], order: list[int], shape: list[int]) -> Tensor:
    return _ops.reshape(_ops.transpose(_ops.reshape(x, parts), order), shape)


def depth_to_space(x: Like, block_size: int, data_format: str = "channels_last") -> Tensor:
    x, b = convert_to_tensor(x), block_size
    if is_channels_first(data_format):
        n, _, h, w = x.shape
        return _regrouped(x, [n, -1, b, b, h, w], [0, 1, 4, 2, 5, 3], [n, -1, h * b, w * b])
    n, h, w, _ = x.shape
    return _regrouped(x, [n, h, w, b, b, -1], [0, 1, 3, 2, 4, 5], [n, h * b, w * b, -1])


def space_to_depth(x: Like, block_size: int, data_format: str = "channels_last") -> Tensor:
    x, b = convert_to_tensor(x), block_size
    if is_channels_first(data_format):
        n, c, h, w = x.shape[0], x.shape[1], x.shape[2] // b, x.shape[3] // b
        return _regrouped(x, [n, c, h, b, w, b], [0, 1, 3, 5, 2, 4], [n, -1, h, w])
    n, h, w, c = x.shape[0], x.shape[1] // b, x.shape[2] // b, x.shape[3]
    return _regrouped(x, [n, h, b, w, b, c], [0, 1, 3, 2, 4, 5], [n, h, w, -1])
