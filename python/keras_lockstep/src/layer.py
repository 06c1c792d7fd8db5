"""The base of Keras's layers."""

import functools
from typing import Any

from lockstep import _ops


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
        if is_tracing := getattr(layer, "_is_tracing", None):
            # AugMix asks this to choose between `switch` and Python, and does not know our tensors.
            layer._is_tracing = lambda x: getattr(x, "is_traced", False) or is_tracing(x)
        return layer
