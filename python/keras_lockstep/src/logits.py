"""Probabilities round to 0 and 1, so they remember the logits that a cross-entropy needs."""

from collections.abc import Callable
from typing import NamedTuple

from lockstep._ops import Tensor


class Origin(NamedTuple):
    logits: Tensor
    #: That of a softmax, counted from the end. A sigmoid has none.
    axis: int | None = None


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
