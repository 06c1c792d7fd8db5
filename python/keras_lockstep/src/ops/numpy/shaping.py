"""The same elements in another shape or order."""

import functools
from collections.abc import Callable, Collection
from typing import Any

from keras.src.backend.common.backend_utils import normalize_shift_and_axis, vectorize_impl

from keras_lockstep.src.conversion import Like, convert_to_tensor, integers
from keras_lockstep.src.logits import moved
from keras_lockstep.src.ops import control
from keras_lockstep.src.ops.operands import along, axes_of
from lockstep import _ops
from lockstep._ops import Tensor


def ndim(x: Like) -> int:
    return len(x.shape) if hasattr(x, "shape") else convert_to_tensor(x).ndim


def size(x: Like) -> int:
    return convert_to_tensor(x).size


def _reshaped(x: Tensor, shape: list[int]) -> Tensor:
    return moved(x, lambda values: _ops.reshape(values, shape))


def reshape(x: Like, newshape: Any) -> Tensor:
    return _reshaped(convert_to_tensor(x), integers(newshape))


def ravel(x: Like) -> Tensor:
    return along(x, None)[0]


def broadcast_to(x: Like, shape: Any) -> Tensor:
    return _ops.broadcast_to(convert_to_tensor(x), integers(shape))


def expand_dims(x: Like, axis: Any) -> Tensor:
    tensor = convert_to_tensor(x)
    shape = list(tensor.shape)
    for place in sorted(axes_of(axis, tensor.ndim + len(integers(axis)))):
        shape.insert(place, 1)
    return _reshaped(tensor, shape)


def squeeze(x: Like, axis: Any = None) -> Tensor:
    tensor = convert_to_tensor(x)
    ones = [place for place, length in enumerate(tensor.shape) if length == 1]
    axes = ones if axis is None else axes_of(axis, tensor.ndim)
    if not set(axes) <= set(ones):
        raise ValueError(f"cannot squeeze axis {axis} of shape {tensor.shape}: its size is not 1")
    return _reshaped(tensor, [n for place, n in enumerate(tensor.shape) if place not in axes])


def transpose(x: Like, axes: Any = None) -> Tensor:
    tensor = convert_to_tensor(x)
    order = axes_of(axes, tensor.ndim)[:: -1 if axes is None else 1]
    if len(order) != tensor.ndim:
        raise ValueError(f"the axes {axes} are no order of those of shape {tensor.shape}")
    return tensor.alias() if order == sorted(order) else _ops.transpose(tensor, order)


def swapaxes(x: Like, axis1: int, axis2: int) -> Tensor:
    order = list(range(ndim(x)))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(x, order)


def moveaxis(x: Like, source: Any, destination: Any) -> Tensor:
    rank = ndim(x)
    sources, places = axes_of(source, rank), axes_of(destination, rank)
    if len(sources) != len(places):
        raise ValueError(f"cannot move the axes {source} to {destination}")
    order = [axis for axis in range(rank) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return transpose(x, order)


def flip(x: Like, axis: Any = None) -> Tensor:
    tensor = convert_to_tensor(x)
    return functools.reduce(_ops.flip, axes_of(axis, tensor.ndim), tensor.alias())


def rot90(array: Like, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Tensor:
    x = convert_to_tensor(array)
    if x.ndim < 2:
        raise ValueError(f"Input array must have at least 2 dimensions. Received: {x.shape}")
    if len(axes) != 2 or axes[0] % x.ndim == axes[1] % x.ndim:
        raise ValueError(f"Invalid axes: {axes}. They must be two different dimensions.")
    flipped = flip(x, ((), axes[1], axes, axes[0])[k % 4])
    return swapaxes(flipped, *axes) if k % 2 else flipped


def roll(x: Like, shift: Like, axis: Any = None) -> Tensor:
    y = convert_to_tensor(x)
    if axis is None:
        return _ops.reshape(roll(ravel(y), shift, 0), y.shape)
    if isinstance(shift, Tensor):
        shift = list(ravel(shift))
    for distance, one in zip(*normalize_shift_and_axis(shift, axis), strict=True):
        y, place = along(y, one)
        length = y.shape[place]
        if isinstance(distance, Tensor):
            sources = (_ops.arange(length, "int32") - _ops.cast(distance, "int32")) % length
            y = _ops.gather(y, sources, place, 0)
        else:
            cut = -int(distance) % max(length, 1)
            parts = [_ops.slice(y, place, cut, length, 1), _ops.slice(y, place, 0, cut, 1)]
            y = _ops.concatenate(parts, place)
    return y


def _mapped(function: Callable[..., Any], in_axes: tuple[int | None, ...]) -> Callable[..., Any]:
    def apply(*args: Any) -> Any:
        def one(items: list[Any]) -> Any:
            rest = iter(items)
            return function(*(x if axis is None else next(rest) for x, axis in pairs))

        pairs = list(zip(args, in_axes, strict=True))
        return control.map(one, [x for x, axis in pairs if axis is not None])

    return apply


def vectorize(
    pyfunc: Callable[..., Any],
    *,
    excluded: Collection[int | str] | None = None,
    signature: str | None = None,
) -> Callable[..., Any]:
    @functools.wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        places = [place for place in range(len(args)) if place not in (excluded or ())]

        def with_excluded(*items: Any) -> Any:
            given = dict(enumerate(args)) | dict(zip(places, items, strict=True))
            return pyfunc(*given.values(), **kwargs)

        mapped = vectorize_impl(with_excluded, _mapped, signature=signature)
        return mapped(*(args[place] for place in places))

    return vectorized
