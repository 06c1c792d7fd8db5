"""One seed for the engine: that of the later call, Keras's `set_random_seed` or ours."""

import sys

from lockstep import _native

_KERAS_STATE = "keras.src.backend.common.global_state"
_KERAS_SEED = "global_random_seed"


# Keras keeps only the number. We put it back as one of these, so a plain int means a new call.
class _Followed(int): ...


class _Overruled(int): ...


def _keras_seed() -> int | None:
    state = sys.modules.get(_KERAS_STATE)
    seed: int | None = state.get_global_attribute(_KERAS_SEED) if state else None
    return seed


def set_random_seed(seed: int) -> None:
    """Seeds the shuffling and dropout of what is loaded and trained from now on. It starts as 0."""
    _native.set_random_seed(seed)
    if (earlier := _keras_seed()) is not None:
        sys.modules[_KERAS_STATE].set_global_attribute(_KERAS_SEED, _Overruled(earlier))


def follow_keras_seed() -> bool:
    """Returns whether the engine's seed is Keras's."""
    seed = _keras_seed()
    if seed is None or isinstance(seed, _Overruled):
        return False
    if not isinstance(seed, _Followed):
        _native.set_random_seed(seed)
        sys.modules[_KERAS_STATE].set_global_attribute(_KERAS_SEED, _Followed(seed))
    return True
