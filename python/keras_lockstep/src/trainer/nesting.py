"""The engine's steps take and give flat lists with names. A name holds the nesting and dtypes."""

from collections.abc import Iterable
from typing import Any

import ml_dtypes
import numpy as np
from keras.src import tree
from keras.src.trainers.data_adapters.data_adapter_utils import unpack_x_y_sample_weight

from keras_lockstep.src.conversion import convert_to_tensor, dtype_for
from lockstep._arguments import Array, Data, to_array

#: By their text. Each leaf is the name of a dtype, or None.
_nestings: dict[str, Any] = {}


def flatten(value: Any) -> dict[str, Any]:
    """Its arrays or tensors. The name of the first is the key for `pack`."""
    nesting = tree.map_structure(lambda x: dtype_for(x.dtype), value, none_is_leaf=False)
    _nestings.setdefault(key := repr(nesting), nesting)
    leaves = [leaf for leaf in tree.flatten(value) if leaf is not None]
    return {str(place or key): leaf for place, leaf in enumerate(leaves)}


def pack(key: str, leaves: Iterable[Any], convert: Any = convert_to_tensor) -> Any:
    """Undoes `flatten`, and the widening of dtypes by the engine."""
    rest, nesting = iter(leaves), _nestings[key]
    packed = [dtype and convert(next(rest), dtype) for dtype in tree.flatten(nesting)]
    return tree.pack_sequence_as(nesting, packed)


def as_dtype(array: Array, dtype: str) -> Array:
    return array.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype, copy=False)


def _to_numpy(leaf: Any) -> Array:
    array = np.asarray(leaf.toarray() if hasattr(leaf, "toarray") else leaf)
    if array.dtype.kind in "OSTU":
        try:
            return to_array(array, "the data").astype("float32")
        except TypeError:
            raise ValueError(
                f"Lockstep has no tensors of text or objects, got {array!r:.80}. Layers for text, "
                "such as TextVectorization, belong in the tf.data pipeline"
            ) from None
    return array


def _to_feed(array: Array) -> Array:
    if array.dtype == "uint32":
        return to_array(array, "the data").view("int32")
    is_wide = array.dtype.kind == "f" and array.itemsize > 4
    return to_array(array.astype("float32") if is_wide else array, "the data")


def encode(batch: Any) -> Data:
    """A batch as Keras's data adapters give it, as the engine takes it."""
    batch = tree.map_structure(_to_numpy, batch, none_is_leaf=False)
    named = iter(flatten(batch).items())
    groups = [
        {name: _to_feed(array) for name, array in (next(named) for _ in _present(part))}
        for part in unpack_x_y_sample_weight(batch)
    ]
    return groups[0], groups[1], groups[2]


def _present(part: Any) -> list[Any]:
    return [leaf for leaf in tree.flatten(part) if leaf is not None]
