"""`lockstep.function`: a Python function as one program."""

import functools
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.backend.common import KerasVariable

from keras_lockstep.src import distribution_lib
from keras_lockstep.src.conversion import convert_to_tensor
from lockstep import _native, _ops
from lockstep._ops import Tensor

_MOST_TRACES = 128


def _is_input(leaf: Any) -> bool:
    return hasattr(leaf, "__array__") and not isinstance(leaf, KerasVariable)


class _Trace:
    """The function for one signature of its arguments."""

    def __init__(self, strategy: _native.Strategy) -> None:
        self._native = _native.CompiledFunction(strategy)
        self._turn = threading.Lock()
        self._nesting: Any = None
        #: For each leaf of the result, the dtype of a tensor, or else None and its value.
        self._leaves: list[tuple[str | None, Any]] = []
        #: Keeps the ids in its signature from being reused.
        self.arguments: list[Any] = []

    def run(self, call: Callable[[list[Tensor]], Any], inputs: list[Tensor]) -> Any:
        def trace(feeds: list[Tensor]) -> list[Tensor]:
            result = call(feeds)
            leaves = [
                convert_to_tensor(leaf) if isinstance(leaf, KerasVariable) else leaf
                for leaf in tree.flatten(result)
            ]
            self._nesting = tree.map_structure(lambda _: 0, result)
            self._leaves = [(x.dtype, None) if isinstance(x, Tensor) else (None, x) for x in leaves]
            return [leaf for leaf in leaves if isinstance(leaf, Tensor)]

        with self._turn:
            outputs = iter(self._native.run(trace, inputs))
        leaves = [
            convert_to_tensor(next(outputs), dtype) if dtype else x for dtype, x in self._leaves
        ]
        return tree.pack_sequence_as(self._nesting, leaves)


def _signature_of(leaf: Any) -> Hashable:
    if isinstance(leaf, Tensor):
        return leaf.dtype, leaf.shape
    if isinstance(leaf, bool | int | float | str | bytes | np.dtype | None):
        return type(leaf).__name__, repr(leaf)
    return id(leaf)


def function(step: Callable[..., Any]) -> Callable[..., Any]:
    traces: dict[Hashable, _Trace] = {}

    def trace_for(arguments: Any, leaves: list[Any]) -> _Trace:
        strategy = distribution_lib.strategy()
        nesting = repr(tree.map_structure(lambda _: 0, arguments))
        key = (strategy, nesting, *map(_signature_of, leaves))
        if (trace := traces.pop(key, None)) is None:
            trace = _Trace(strategy)
            for leaf in (leaf for leaf in leaves if isinstance(_signature_of(leaf), int)):
                try:
                    trace.arguments.append(weakref.ref(leaf, lambda _: traces.pop(key, None)))
                except TypeError:
                    trace.arguments.append(leaf)
        traces[key] = trace
        if len(traces) > _MOST_TRACES:
            del traces[next(iter(traces))]
        return trace

    @functools.wraps(step, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        arguments = (args, kwargs)
        leaves = [convert_to_tensor(x) if _is_input(x) else x for x in tree.flatten(arguments)]

        def call(tensors: list[Tensor]) -> Any:
            feeds = iter(tensors)
            given = [next(feeds) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            args, kwargs = tree.pack_sequence_as(arguments, given)
            return step(*args, **kwargs)

        inputs = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        return call(inputs) if _ops.is_tracing() else trace_for(arguments, leaves).run(call, inputs)

    return compiled
