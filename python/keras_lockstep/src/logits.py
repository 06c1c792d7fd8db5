"""Probabilities round to 0 and 1, so they remember the logits that a cross-entropy needs."""

from collections.abc import Callable
from typing import NamedTuple

from lockstep import _ops
from lockstep._ops import Tensor


class Origin(NamedTuple):
    logits: Tensor
    #: That of a softmax, counted from the end. A sigmoid has none.
    axis: int | None = None
    #: Whether some distributions have since been replaced by zeros.
    has_gaps: bool = False


def origin_of(probabilities: Tensor) -> Origin | None:
    return getattr(probabilities, "_origin", None)


def remember(probabilities: Tensor, origin: Origin) -> Tensor:
    vars(probabilities)["_origin"] = origin
    return probabilities


def moved(x: Tensor, movement: Callable[[Tensor], Tensor]) -> Tensor:
    """A reshape of x, or a cast to another float. Its logits, if it has any, move along."""
    result, origin = movement(x), origin_of(x)
    if origin is None or "float" not in result.dtype:
        return result
    if origin.axis is not None and result.shape[origin.axis :] != x.shape[origin.axis :]:
        return result
    return remember(result, origin._replace(logits=movement(origin.logits)))


def with_gaps(result: Tensor, probabilities: Tensor, is_kept: Tensor) -> Tensor:
    """Keras's `ignore_class` replaces whole distributions by zeros, and then ignores their loss."""
    origin = origin_of(probabilities)
    if origin is None or origin.axis is None or result.shape != probabilities.shape:
        return result
    is_whole = is_kept.ndim == result.ndim and is_kept.shape[origin.axis] == 1
    return remember(result, origin._replace(has_gaps=True)) if is_whole else result


def converted(x: Tensor, dtype: str) -> Tensor:
    """A loss casts its predictions first, but must still know which labels are masked."""
    result = moved(x, lambda values: _ops.cast(values, dtype))
    if (mask := mask_behind(x)) is not None:
        vars(result)["_mask_before_cast"] = mask
    return result


def mask_behind(x: Tensor) -> Tensor | None:
    return getattr(x, "_keras_mask", getattr(x, "_mask_before_cast", None))
