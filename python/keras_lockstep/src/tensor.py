"""Gives the engine's tensors NumPy's operators, with Keras's dtypes."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from keras.src.backend.common import KerasTensor
from numpy.typing import NDArray

from keras_lockstep.src import indexing
from keras_lockstep.src.conversion import cast, convert_to_tensor
from keras_lockstep.src.ops import numpy as functions
from lockstep._ops import Tensor

_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "true_divide",
    "floordiv": "floor_divide",
    "mod": "mod",
    "pow": "power",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_UNARY = {"__neg__": "negative", "__abs__": "absolute", "__invert__": "bitwise_invert"}
_METHODS = "all any argmax argmin max mean min prod squeeze std sum var".split()


def _operator(name: str, is_reflected: bool = False) -> Callable[[Tensor, Any], Any]:
    def apply(x: Tensor, other: Any) -> Any:
        if other is None or isinstance(other, KerasTensor | str | dict | type(...) | slice):
            return NotImplemented
        result = getattr(functions, name)(*((other, x) if is_reflected else (x, other)))
        sign = {"add": 1, "subtract": 0 if is_reflected else -1}.get(name)
        if sign and type(other) is int and x.ndim == 0 and x.is_traced and "int" in x.dtype:
            return indexing.shifted(result, x, sign * other)
        return result

    return apply


def _unary(name: str) -> Callable[[Tensor], Any]:
    return lambda x: getattr(functions, name)(x)


def _method(name: str) -> Callable[..., Any]:
    # NumPy's functions call these with their own defaults.
    def apply(self: Tensor, *args: Any, **options: Any) -> Any:
        given = {key: value for key, value in options.items() if value is not None}
        return getattr(functions, name)(self, *args, **given)

    return apply


class _Members:
    """Those that are no function of `keras.ops`."""

    __array_priority__ = 100
    __hash__ = object.__hash__
    __getitem__ = indexing.get_item
    T = property(_method("transpose"))
    size = property(lambda x: math.prod(x.shape))

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def __bool__(self: Any) -> bool:
        return bool(self.numpy())

    def __int__(self: Any) -> int:
        return int(self.item())

    def __float__(self: Any) -> float:
        return float(self.item())

    def __index__(self: Any) -> int:
        if "int" not in self.dtype or self.ndim > 0:
            raise TypeError(f"only an integer scalar is an index, got {self.dtype} {self.shape}")
        return int(self)

    def __len__(self: Any) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return int(self.shape[0])

    def __iter__(self: Any) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __pos__(self: Any) -> Any:
        return self.alias()

    def __repr__(self: Any) -> str:
        if self.is_traced:
            return f"Tensor(traced, shape={self.shape}, dtype={self.dtype})"
        values = np.array2string(self.numpy(), separator=", ", prefix="Tensor(")
        return f"Tensor({values}, dtype={self.dtype})"

    def __str__(self: Any) -> str:
        return repr(self) if self.is_traced else str(self.numpy())

    def __format__(self: Any, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return convert_to_tensor, (self.numpy(),)

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        return self.alias()

    def astype(self: Any, dtype: Any) -> Any:
        return cast(self, dtype)

    def item(self: Any) -> Any:
        return self.numpy().item()

    def tolist(self: Any) -> Any:
        return self.numpy().tolist()

    def flatten(self: Any) -> Any:
        return self.reshape(-1)

    def reshape(self: Any, *shape: Any, order: str = "C", copy: bool | None = None) -> Any:
        if order != "C":
            raise ValueError(f"tensors are row-major, so the order must be C, got {order}")
        return functions.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self: Any, *axes: Any) -> Any:
        return functions.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def add_operators() -> None:
    own = ("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__")
    members = {name: member for name, member in vars(_Members).items() if name not in own}
    members |= {f"__{key}__": _operator(name) for key, name in (_ARITHMETIC | _COMPARISONS).items()}
    members |= {f"__r{key}__": _operator(name, True) for key, name in _ARITHMETIC.items()}
    members |= {key: _unary(name) for key, name in _UNARY.items()}
    members |= {name: _method(name) for name in _METHODS}
    for name, member in members.items():
        setattr(Tensor, name, member)
