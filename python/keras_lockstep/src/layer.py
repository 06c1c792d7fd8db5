"""The base of Keras's layers."""

import functools
from typing import Any

from lockstep import _ops


def _is_traced(x: Any) -> bool:
    return bool(getattr(x, "is_traced", False))


class BackendLayer:
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        layer: Any = super().__new__(cls, *args, **kwargs)
        build = layer.build

        # It happens once, and so is no part of a step that is the first to call the layer.
        @functools.wraps(build)
        def build_outside_step(*args: Any, **kwargs: Any) -> Any:
            with _ops.outside_step():
                return build(*args, **kwargs)

        layer.build = build_outside_step
        if hasattr(cls, "_is_tracing"):
            # AugMix asks this to choose between `switch` and Python, and knows only JAX's answer.
            layer._is_tracing = _is_traced
        return layer
