"""Anything as a tensor, in the dtypes that Keras gives it."""

from collections.abc import Callable
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from keras.src import tree
from keras.src.backend.common import KerasTensor, KerasVariable, standardize_dtype
from keras.src.backend.common.dtypes import canonicalize_dtype, result_type
from keras.src.backend.config import floatx
from numpy.typing import NDArray

from keras_lockstep.src.logits import converted
from lockstep import _ops
from lockstep._ops import Tensor

#: A tensor, a variable, an array, a number, or nested lists of those.
Like: TypeAlias = Any

_DTYPES = frozenset(
    """bool int8 uint8 int16 uint16 int32 uint32 int64 uint64
    float16 bfloat16 float32 float64""".split()
)


def dtype_for(dtype: Any) -> str:
    """The name of the dtype that a request for `dtype` gets. None means floatx."""
    name: str = canonicalize_dtype(dtype)
    if name not in _DTYPES:
        raise ValueError(f"Lockstep has no tensors of {name}; it has {', '.join(sorted(_DTYPES))}")
    return name


def is_float(dtype: str) -> bool:
    return "float" in dtype


def is_number(x: Like) -> bool:
    """Whether it is a Python number, which takes the dtype of the tensor beside it."""
    return type(x) in (bool, int, float)


def is_tensor(x: Like) -> bool:
    return isinstance(x, Tensor)


def _default_dtype(array: NDArray[Any], given: Like) -> str:
    if array.dtype.kind in "USO":
        raise ValueError(
            f"Lockstep has no tensors of text or objects, got {given!r:.80}. Layers for text, such "
            "as TextVectorization, belong in the tf.data pipeline"
        )
    is_weak = array.dtype.kind == "f" and not hasattr(given, "dtype")
    return dtype_for(floatx() if is_weak and array.itemsize == 8 else array.dtype.name)


def _from_host(x: Like, dtype: str | None) -> Tensor:
    array = np.asarray(x.detach().cpu() if hasattr(x, "detach") else x)
    name = dtype or _default_dtype(array, x)
    if (
        array.dtype.kind in "iu"
        and "int" in name
        and array.size
        and (not dtype or array.itemsize == 8)
    ):
        # Narrowing was not asked for, so it must not change a value.
        limits = np.iinfo(name)
        if limits.bits >= 32 and not (
            np.iinfo("int32").min <= array.min() and array.max() <= limits.max
        ):
            worst = array.max() if array.max() > limits.max else array.min()
            raise ValueError(f"the value {worst} does not fit {name}, which Keras computes in")
    with np.errstate(over="ignore", invalid="ignore"):
        stored = array.astype(ml_dtypes.bfloat16 if name == "bfloat16" else name, "C", copy=False)
    return _ops.constant(stored)


def convert_to_tensor(
    x: Like, dtype: Any = None, sparse: bool | None = None, ragged: bool | None = None
) -> Tensor:
    if sparse or ragged:
        raise ValueError(
            f"`{'sparse' if sparse else 'ragged'}=True` is not supported with Lockstep"
        )
    if isinstance(x, KerasVariable):
        x = x.value
    if isinstance(x, Tensor):
        if dtype is None or (isinstance(dtype, str) and dtype == x.dtype):
            return x
        return converted(x, dtype_for(dtype))
    if x is None or isinstance(x, KerasTensor):
        raise ValueError(f"{x} has no value, and so cannot become a tensor")
    name = None if dtype is None else dtype_for(dtype)
    if isinstance(x, list | tuple) and any(
        isinstance(leaf, Tensor | KerasVariable) for leaf in tree.flatten(x)
    ):
        parts = promoted(*x) if name is None else [convert_to_tensor(part, name) for part in x]
        return _ops.stack(parts, 0)
    return _from_host(x.toarray() if hasattr(x, "toarray") else x, name)


def convert_to_numpy(x: Like) -> NDArray[Any]:
    array: NDArray[Any] = x.numpy() if isinstance(x, Tensor | KerasVariable) else np.array(x)
    return array


def cast(x: Like, dtype: Any) -> Tensor:
    return convert_to_tensor(x, standardize_dtype(dtype))


def promoted(*values: Like) -> list[Tensor]:
    """The values as tensors of the dtype that they meet in."""
    given = [value if is_number(value) else convert_to_tensor(value) for value in values]
    kinds = {value.dtype if isinstance(value, Tensor) else type(value) for value in given}
    dtype = result_type(*kinds)
    return [convert_to_tensor(value, dtype) for value in given]


def floats(x: Like) -> Tensor:
    """Integers and booleans as floatx; floats as they are."""
    tensor = convert_to_tensor(x)
    return tensor if is_float(tensor.dtype) else cast(tensor, floatx())


def integers(value: Like) -> list[int]:
    """A size, an axis or a list of those, which must be known while tracing."""
    if isinstance(value, Tensor | KerasVariable | np.ndarray):
        value = convert_to_numpy(value).tolist()
    return [int(item) for item in value] if hasattr(value, "__iter__") else [int(value)]


def on_host(name: str, function: Callable[..., Any], *operands: Like) -> Any:
    """Runs NumPy code on the values of tensors, which only those outside a step have."""
    tensors = [convert_to_tensor(operand) for operand in operands]
    if _ops.in_body() or any(tensor.is_traced for tensor in tensors):
        raise ValueError(
            f"`{name}` needs the values of its inputs, so it cannot run inside a step or a loop's "
            "body. Call it outside, or compile the model with run_eagerly=True"
        )
    result = function(*(tensor.numpy() for tensor in tensors))
    return tree.map_structure(convert_to_tensor, result)
