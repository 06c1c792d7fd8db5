"""Convolutions over 1, 2 or 3 axes."""

from keras.src.backend.common import standardize_data_format
from keras.src.backend.common.backend_utils import (
    check_conv_input_channels,
    check_conv_transpose_input_channels,
    compute_conv_transpose_padding_args_for_jax,
)

from keras_lockstep.src.conversion import Like, cast, convert_to_tensor
from keras_lockstep.src.ops.layouts import channels_last, in_format, per_axis
from lockstep import _ops
from lockstep._ops import Tensor


def _reaches(kernel: Tensor, dilation: list[int]) -> list[int]:
    return [(taps - 1) * gap + 1 for taps, gap in zip(kernel.shape[:-2], dilation, strict=True)]


def conv(
    inputs: Like,
    kernel: Like,
    strides: Like = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Like = 1,
) -> Tensor:
    taps = convert_to_tensor(kernel)
    x = cast(channels_last(inputs, data_format), taps.dtype)
    if x.shape[-1] % taps.shape[-2]:
        raise ValueError(
            "The number of input channels must be evenly divisible by kernel's in_channels. "
            f"Received input channels {x.shape[-1]} and kernel in_channels {taps.shape[-2]}."
        )
    rank = taps.ndim - 2
    dilation = per_axis(dilation_rate, rank)
    spans = zip(x.shape[1:], _reaches(taps, dilation), strict=False)
    if padding == "valid" and any(size < reach for size, reach in spans):
        raise ValueError(
            "The convolution operation resulted in an empty output: inputs of shape "
            f"{x.shape} are too small for a kernel of shape {taps.shape}, dilated by {dilation}"
        )
    return in_format(_ops.conv(x, taps, per_axis(strides, rank), padding, dilation), data_format)


def depthwise_conv(
    inputs: Like,
    kernel: Like,
    strides: Like = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Like = 1,
) -> Tensor:
    x, taps = convert_to_tensor(inputs), convert_to_tensor(kernel)
    check_conv_input_channels(x, taps, standardize_data_format(data_format))
    grouped = _ops.reshape(taps, (*taps.shape[:-2], 1, -1))
    return conv(x, grouped, strides, padding, data_format, dilation_rate)


def separable_conv(
    inputs: Like,
    depthwise_kernel: Like,
    pointwise_kernel: Like,
    strides: Like = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Like = 1,
) -> Tensor:
    x = depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv(x, pointwise_kernel, 1, "valid", data_format, dilation_rate)


def conv_transpose(
    inputs: Like,
    kernel: Like,
    strides: Like = 1,
    padding: str = "valid",
    output_padding: Like = None,
    data_format: str | None = None,
    dilation_rate: Like = 1,
) -> Tensor:
    x, taps = convert_to_tensor(inputs), convert_to_tensor(kernel)
    check_conv_transpose_input_channels(x, taps, standardize_data_format(data_format))
    x = cast(channels_last(x, data_format), taps.dtype)
    steps, dilation = per_axis(strides, x.ndim - 2), per_axis(dilation_rate, x.ndim - 2)
    margins = compute_conv_transpose_padding_args_for_jax(
        x.shape, taps.shape, steps, padding, output_padding, dilation
    )
    if output_padding is None:
        return in_format(_ops.conv_transpose(x, taps, steps, padding, dilation, []), data_format)
    # Everything that the kernel reaches, which is then cut or padded to Keras's margins.
    reaches = _reaches(taps, dilation)
    whole = [
        (size - 1) * step + reach
        for size, step, reach in zip(x.shape[1:-1], steps, reaches, strict=True)
    ]
    y = _ops.conv_transpose(x, taps, steps, "valid", dilation, whole)
    for axis, ((before, after), reach) in enumerate(zip(margins, reaches, strict=True), 1):
        start, stop = reach - 1 - before, y.shape[axis] + after - (reach - 1)
        y = _ops.pad(y, axis, 0, max(stop - y.shape[axis], 0), "zeros")
        y = _ops.slice(y, axis, start, stop, 1)
    return in_format(y, data_format)
