"""The shapes of a function's outputs, for symbolic inputs."""

from collections.abc import Callable
from typing import Any

from keras.src import tree
from keras.src.backend.common import KerasTensor, KerasVariable, StatelessScope, SymbolicScope

from keras_lockstep.src.conversion import dtype_for
from lockstep import _ops
from lockstep._ops import Tensor

# Traced code knows every size, so unknown ones get stand-ins. A reshape may need many divisors.
_STAND_INS = ((83, 89), (1680, 2520))


def _outputs_with(unknown: int, function: Callable[..., Any], arguments: Any) -> Any:
    def stand_in(x: Any) -> Any:
        # A rehearsal cannot use the tensors of a step around it.
        if not (isinstance(x, KerasTensor) or (isinstance(x, Tensor) and x.is_traced)):
            return x
        shape = [unknown if size is None else size for size in x.shape]
        return _ops.placeholder(shape, dtype_for(x.dtype))

    def describe(y: Any) -> Any:
        return KerasTensor(y.shape, y.dtype) if isinstance(y, Tensor | KerasVariable) else y

    # A scope for each trace, since it holds the tensors that variables were assigned.
    with StatelessScope(), SymbolicScope(), _ops.rehearsal():
        args, kwargs = tree.map_structure(stand_in, arguments)
        return tree.map_structure(describe, function(*args, **kwargs))


def _merge(first: Any, second: Any) -> Any:
    if not isinstance(first, KerasTensor):
        return first
    shape = [a if a == b else None for a, b in zip(first.shape, second.shape, strict=True)]
    return KerasTensor(shape, first.dtype)


def compute_output_spec(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Traces twice, with other stand-ins. What differs between the two is unknown."""
    symbols = [x for x in tree.flatten((args, kwargs)) if isinstance(x, KerasTensor)]
    has_unknowns = any(None in symbol.shape for symbol in symbols)

    def infer(first: int, second: int) -> Any:
        outputs = _outputs_with(first, fn, (args, kwargs))
        if not has_unknowns:
            return outputs
        return tree.map_structure(_merge, outputs, _outputs_with(second, fn, (args, kwargs)))

    try:
        return infer(*_STAND_INS[0])
    except Exception as error:
        if not has_unknowns:
            raise
        try:
            return infer(*_STAND_INS[1])
        except Exception:
            raise error from None
