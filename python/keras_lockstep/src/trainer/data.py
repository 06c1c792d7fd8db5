"""Data as Keras takes it, for the engine."""

import warnings
from collections.abc import Iterator
from typing import Any

from keras.src import tree
from keras.src.backend import config
from keras.src.trainers import data_adapters
from keras.src.trainers.data_adapters import array_slicing, data_adapter_utils
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDatasetAdapter

from keras_lockstep.src.trainer.nesting import encode
from lockstep._arguments import Data
from lockstep._sources import Indexed, Plan, Source, Stream


def _whole_arrays(adapter: Any) -> Data | None:
    """None unless the engine can cut the batches itself."""
    if not isinstance(adapter, ArrayDataAdapter) or adapter._shuffle == "batch":
        return None
    if any(map(data_adapter_utils.is_scipy_sparse, tree.flatten(adapter._inputs))):
        return None
    arrays = array_slicing.convert_to_sliceable(adapter._inputs, target_backend="numpy")
    return encode(
        tree.map_structure(lambda x: x.convert_to_numpy(x[:]), arrays, none_is_leaf=False)
    )


def _to_source(adapter: Any, plan: Plan) -> Source:
    if isinstance(adapter, PyDatasetAdapter):
        standardize = adapter._standardize_batch
        return Indexed(adapter.py_dataset, lambda batch: encode(standardize(batch)), plan)
    if isinstance(adapter, data_adapters.GeneratorDataAdapter):
        # Each new iterator would give the batches that Keras peeked at again.
        batches = adapter.get_numpy_iterator()
        return Stream(lambda: batches, encode, plan)

    def one_pass() -> Iterator[Any]:
        adapter.on_epoch_begin()
        yield from adapter.get_numpy_iterator()
        adapter.on_epoch_end()

    return Stream(one_pass, encode, plan)


class Batches:
    """Arrays with a batch size, or a source."""

    def __init__(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        batch_size: int | None = None,
        steps: int | None = None,
        epochs: range | None = None,
        shuffle: bool | str = False,
        class_weight: Any = None,
    ) -> None:
        if (most := config.max_steps_per_epoch()) and most < (steps or most + 1):
            warnings.warn(f"Limiting steps_per_epoch to {most}", stacklevel=4)
            steps = most
        adapter = data_adapters.get_data_adapter(
            x, y, sample_weight, batch_size, steps, shuffle, class_weight
        )
        self.steps = int(steps) if steps else None
        #: In each epoch, if that is known.
        self.count: int | None = self.steps or adapter.num_batches
        arrays = _whole_arrays(adapter)
        self.batch_size = int(adapter.batch_size) if arrays else None
        self.data = arrays or _to_source(adapter, Plan(self.steps, epochs, bool(shuffle)))

    def first(self) -> Data:
        if isinstance(self.data, Source):
            batch = next(self.data.peek(), None)
        else:
            x, y, weights = (
                {name: array[: self.batch_size] for name, array in dict(group).items()}  # type: ignore[arg-type]
                for group in self.data
            )
            batch = (x, y, weights) if all(map(len, x.values())) else None
        if batch is None:
            raise ValueError("the data is empty")
        return batch
