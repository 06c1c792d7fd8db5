"""The engine's windows and images have their channels last."""

from keras.src.backend.common import standardize_data_format

from keras_lockstep.src.conversion import Like, convert_to_tensor, integers
from lockstep import _ops
from lockstep._ops import Tensor


def is_channels_first(data_format: str | None) -> bool:
    return bool(standardize_data_format(data_format) == "channels_first")


def channels_last(x: Like, data_format: str | None) -> Tensor:
    tensor = convert_to_tensor(x)
    return _ops.moveaxis(tensor, 1, -1) if is_channels_first(data_format) else tensor


def in_format(x: Tensor, data_format: str | None) -> Tensor:
    return _ops.moveaxis(x, -1, 1) if is_channels_first(data_format) else x


def per_axis(value: Like, rank: int) -> list[int]:
    sizes = integers(value)
    if len(sizes) not in (1, rank):
        raise ValueError(f"expected one number or {rank}, one for each axis, got {value}")
    return sizes * (rank // len(sizes))
