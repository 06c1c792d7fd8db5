"""Turns the many forms that Keras accepts into the few that the native module takes."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lockstep.errors import _WAY_TO_RUN_CODE

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = list[Array] | dict[str, Array]
Data: TypeAlias = tuple[Arrays, Arrays, Arrays]
Logs: TypeAlias = dict[str, Any]

Inputs: TypeAlias = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]
#: A generator, a `tf.data.Dataset`, a `PyDataset` or a `DataLoader`.
Batches: TypeAlias = Iterable[Any]
Path: TypeAlias = str | os.PathLike[str]
Verbose: TypeAlias = int | Literal["auto"]

T = TypeVar("T")


def to_array(value: Any, role: str) -> Array:
    """Row-major, in this machine's byte order, and of a dtype that the engine has."""
    if isinstance(value, Iterator) or not (hasattr(value, "__len__") or np.isscalar(value)):
        raise TypeError(f"{role} must be an array, or a list or dict of arrays, got {value!r:.80}")
    array = np.asarray(value)
    if array.dtype.kind in "biuf" and array.dtype.itemsize <= 8 and array.dtype.isbuiltin != 2:
        return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    # Long doubles, numbers held as objects, and the types of ml_dtypes.
    if array.dtype.kind not in "cmMSUT" and not array.dtype.names:
        try:
            return array.astype("float64", order="C")
        except (TypeError, ValueError):
            pass
    raise TypeError(f"{role} must hold real numbers, got an array of {array.dtype}")


def _to_input(value: Any, role: str) -> Array:
    """As `to_array`, but texts become objects that hold their UTF-8."""
    if not hasattr(value, "__len__") or isinstance(value, str | bytes):
        return to_array(value, role)
    array = np.asarray(value)
    if array.dtype.kind not in "OSUT":
        return to_array(array, role)
    # From the value itself, since NumPy would make a text of a NaN among texts.
    items = np.asarray(value, object).ravel().tolist()
    others = [item for item in items if not isinstance(item, str | bytes)]
    if len(others) == len(items) and array.dtype.kind == "O":
        return to_array(array, role)
    if others:
        raise TypeError(f"{role} holds texts, but also {others[0]!r:.80}")
    encoded = [item.encode() if isinstance(item, str) else bytes(item) for item in items]
    return np.array(encoded, object).reshape(array.shape)


def to_arrays(value: Inputs | None, role: str) -> Arrays:
    convert = _to_input if role == "x" else to_array
    if value is None:
        return []
    if isinstance(value, Mapping):
        return {str(name): convert(item, f"{role}[{name!r}]") for name, item in value.items()}
    # Lists of plain numbers make one array.
    if isinstance(value, list | tuple) and any(len(getattr(item, "shape", ())) for item in value):
        return [convert(item, f"{role}[{index}]") for index, item in enumerate(value)]
    return [convert(value, role)]


def to_data(x: Inputs | None, y: Inputs | None = None, sample_weight: Inputs | None = None) -> Data:
    return to_arrays(x, "x"), to_arrays(y, "y"), to_arrays(sample_weight, "sample_weight")


def to_verbosity(verbose: Verbose) -> int:
    if verbose == "auto":
        return 1 if sys.stdout is not None and sys.stdout.isatty() else 2
    return int(verbose)


def is_from_keras(value: object) -> bool:
    """A class or a function of the user's may have the name of one of Keras's."""
    return (getattr(value, "__module__", None) or "").startswith("keras.")


def _as_in_a_file(value: Any) -> Any:
    """What JSON lacks: NumPy's numbers, and objects and functions as Keras describes them."""
    if hasattr(value, "tolist"):
        return value.tolist()
    saving = sys.modules["keras"].saving
    is_object = hasattr(value, "get_config") and not isinstance(value, type)
    if not is_object and (isinstance(value, type) or not is_from_keras(value)):
        # Until 3.16, Keras's description hid where a function is from.
        name = saving.get_registered_name(value if hasattr(value, "__name__") else type(value))
        return {"module": None, "class_name": "function", "config": name, "registered_name": name}
    description = saving.serialize_keras_object(value)
    if is_object and is_from_keras(value):
        # And it left out options such as Huber's delta.
        description["config"] = getattr(value, "_fn_kwargs", {}) | description["config"]
    return description


def _without_python_code(value: Any) -> Any:
    if isinstance(value, type) or not (hasattr(value, "tolist") or is_from_keras(value)):
        raise TypeError(
            f"{value!r} is Python code, which the engine cannot run; give a name, a dict with "
            f"class_name and config, or an instance of one of Keras's own classes. "
            f"{_WAY_TO_RUN_CODE}"
        )
    return _as_in_a_file(value)


def describe(value: Any, *, allow_python_code: bool = False) -> str:
    """An optimizer, a loss or the like, in the JSON of a Keras file."""
    return json.dumps(value, default=_as_in_a_file if allow_python_code else _without_python_code)


def is_by_name(value: Any) -> bool:
    return isinstance(value, Mapping) and "class_name" not in value


def by_output(value: Any, convert: Callable[[Any], T]) -> list[T] | dict[str, T]:
    """From none, one for all outputs, a list in their order, or a dict by their names."""
    if is_by_name(value):
        return {name: convert(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [convert(item) for item in value]
    return [] if value is None else [convert(value)]


def _metric_list(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [metric for item in value for metric in _metric_list(item)]
    return [] if value is None else [describe(value)]


def to_metrics(value: Any, outputs: list[str]) -> list[str] | dict[str, list[str]]:
    if isinstance(value, list | tuple) and len(value) == len(outputs) > 1:
        value = dict(zip(outputs, value, strict=True))
    if is_by_name(value):
        return {name: _metric_list(item) for name, item in value.items()}
    return _metric_list(value)
