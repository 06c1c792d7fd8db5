"""One image or a batch, in either layout, as the batch that the engine takes."""

from collections.abc import Collection
from typing import Any

from keras_lockstep.src.conversion import Like, convert_to_tensor
from keras_lockstep.src.ops.layouts import channels_last, in_format
from lockstep import _ops
from lockstep._ops import Tensor


class Images:
    def __init__(self, images: Like, data_format: str | None) -> None:
        given = convert_to_tensor(images)
        if given.ndim not in (3, 4):
            raise ValueError(
                "Invalid images rank: expected rank 3 (single image) or rank 4 (batch of images). "
                f"Received input with shape: images.shape={given.shape}"
            )
        self._is_single, self._data_format = given.ndim == 3, data_format
        #: (batch, height, width, channels)
        self.batch = channels_last(given[None] if self._is_single else given, data_format)

    def as_given(self, batch: Tensor) -> Tensor:
        result = in_format(batch, self._data_format)
        return _ops.squeeze(result, 0) if self._is_single else result


def expect_one_of(choices: Collection[Any], name: str, value: Any) -> None:
    if value not in choices:
        raise ValueError(
            f"Invalid value for argument `{name}`. Expected of one {choices}. "
            f"Received: {name}={value}"
        )
