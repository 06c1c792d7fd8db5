"""Batches that come from Python: generators, `tf.data`, a `DataLoader` or a `PyDataset`."""

import collections
import copy
import itertools
import multiprocessing
import multiprocessing.dummy
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from lockstep._arguments import Data, to_data
from lockstep.errors import Error

Encode = Callable[[Any], Data]


@dataclass(frozen=True)
class Plan:
    """How much of a source a run will read."""

    steps: int | None = None
    """In each epoch. Without it, an epoch is one pass."""
    epochs: range | None = None
    """None for an evaluation or a prediction, which starts afresh each time."""
    shuffle: bool = False

    @staticmethod
    def epochs_between(initial_epoch: int, epochs: int) -> range:
        for name, value in {"initial_epoch": initial_epoch, "epochs": epochs}.items():
            if not hasattr(value, "__index__"):
                raise TypeError(f"{name} cannot be {value!r}")
        return range(initial_epoch, epochs)

    def epochs_of(self, number: int) -> range:
        """Those that the engine's pass of this number must serve."""
        carries_on = self.steps is not None and self.epochs is not None
        return range(number, self.epochs.stop if self.epochs and carries_on else number + 1)


class Source:
    """What the engine reads, on a thread of its own."""

    description: str
    size: int | None = None
    seeks = False

    def peek(self) -> Iterator[Data]:
        """The first batches, which the next pass does not miss."""
        raise NotImplementedError

    def read(self, number: int, position: int) -> Iterator[Data]:
        """A pass, without its first `position` batches."""
        raise NotImplementedError


class Stream(Source):
    """Batches that can only be read in order."""

    description = "batches from Python"

    def __init__(self, start: Callable[[], Iterable[Any]], encode: Encode, plan: Plan) -> None:
        self._start, self._encode, self._plan = start, encode, plan
        self._peeked: list[Data] = []
        self._rest: Iterator[Data] | None = None

    def peek(self) -> Iterator[Data]:
        self._rest = rest = self._rest or map(self._encode, self._start())
        yield from list(self._peeked)
        for batch in rest:
            # A generator may fill the same buffers again.
            self._peeked.append(copy.deepcopy(batch))
            yield self._peeked[-1]

    def read(self, number: int, position: int) -> Iterator[Data]:
        steps = self._plan.steps
        if steps is None:
            return itertools.islice(self._one_pass(), position, None)
        stop = steps * len(self._plan.epochs_of(number))
        batches = self._one_pass() if self._plan.epochs is None else self._repeated()
        return itertools.islice(batches, position, stop)

    def _one_pass(self) -> Iterator[Data]:
        peeked, rest = self._peeked, self._rest or map(self._encode, self._start())
        self._peeked, self._rest = [], None
        return itertools.chain(peeked, rest)

    def _repeated(self) -> Iterator[Data]:
        while (first := next(batches := self._one_pass(), None)) is not None:
            yield first
            yield from batches


_worker_dataset: Any = None


def _adopt(dataset: Any) -> None:
    global _worker_dataset
    _worker_dataset = dataset


def _load_in_worker(index: int) -> Any:
    return _worker_dataset[index]


class Indexed(Source):
    """A `keras.utils.PyDataset`. Its order depends on the epoch alone, so a resume is exact."""

    seeks = True

    def __init__(self, dataset: Any, encode: Encode, plan: Plan) -> None:
        self._dataset, self._encode, self._plan = dataset, encode, plan
        self._next_epoch = plan.epochs.start if plan.epochs else 0
        order = "shuffled " if plan.shuffle else ""
        self.description = f"{order}PyDataset of {dataset.num_batches or 'endless'} batches"

    def peek(self) -> Iterator[Data]:
        count = self._dataset.num_batches
        indices = itertools.count() if count is None else range(count)
        return (self._encode(self._dataset[index]) for index in indices)

    def read(self, number: int, position: int) -> Iterator[Data]:
        steps = self._plan.steps
        skipped, position = divmod(position, steps) if steps else (0, position)
        for epoch in self._plan.epochs_of(number)[skipped:]:
            # After a resume it catches up, since its hooks may reorder its rows.
            for _ in range(self._next_epoch, epoch):
                self._dataset.on_epoch_begin()
                self._dataset.on_epoch_end()
            self._next_epoch = epoch + 1
            yield from self._read_epoch(epoch, position)
            position = 0

    def _read_epoch(self, epoch: int, position: int) -> Iterator[Data]:
        self._dataset.on_epoch_begin()
        indices, length = self._order(epoch)
        last: list[Data] = []
        wanted = itertools.islice(indices, position, length)
        for place, batch in enumerate(self._load(wanted), position + 1):
            if place == length:
                last.append(copy.deepcopy(self._encode(batch)))
            else:
                yield self._encode(batch)
        # Nothing may ask for a batch after the last, so the hook cannot wait for that.
        self._dataset.on_epoch_end()
        yield from last

    def _order(self, epoch: int) -> tuple[Iterator[int], int | None]:
        """The indices from the start of an epoch on, and how many of them it takes."""
        plan, count = self._plan, self._dataset.num_batches
        start = (plan.steps or 0) * (epoch - plan.epochs.start) if plan.epochs else 0
        if count is None:
            return itertools.count(start), plan.steps
        if plan.epochs is None or count == 0:
            return iter(range(count)), min(plan.steps or count, count)

        def indices_of(cycle: int) -> Iterable[int]:
            return (
                random.Random(cycle).sample(range(count), count) if plan.shuffle else range(count)
            )

        cycles = itertools.count(start // count if plan.steps else epoch)
        endless = itertools.chain.from_iterable(map(indices_of, cycles))
        return itertools.islice(endless, start % count, None), plan.steps or count

    def _load(self, indices: Iterator[int]) -> Iterator[Any]:
        dataset = self._dataset
        if dataset.workers < 1 or (dataset.workers == 1 and not dataset.use_multiprocessing):
            yield from (dataset[index] for index in indices)
            return
        if dataset.use_multiprocessing:
            pool, load = multiprocessing.Pool(dataset.workers, _adopt, (dataset,)), _load_in_worker
        else:
            pool, load = multiprocessing.dummy.Pool(dataset.workers), dataset.__getitem__
        with pool:
            jobs = (pool.apply_async(load, (index,)) for index in indices)
            waiting = collections.deque(itertools.islice(jobs, max(dataset.max_queue_size, 1)))
            while waiting:
                batch = waiting.popleft().get()
                waiting.extend(itertools.islice(jobs, 1))
                yield batch


def _has_base(value: object, *names: str) -> bool:
    return any(base.__name__ in names for base in type(value).__mro__)


def is_source(x: object) -> bool:
    datasets = ("PyDataset", "DatasetV2", "DataLoader", "MapDataset", "IterDataset")
    return isinstance(x, Iterator) or _has_base(x, *datasets)


def _encode_batch(batch: Any) -> Data:
    parts = batch if isinstance(batch, tuple | list) else (batch,)
    if not 1 <= len(parts) <= 3:
        raise TypeError(f"a batch is x, (x, y) or (x, y, sample_weight), got {len(parts)} parts")
    return to_data(*parts)


def to_batches(plan: Plan, x: Any, y: Any = None, sample_weight: Any = None) -> Data | Source:
    """Arrays, or a source of batches, for a `lockstep.Model`."""
    if not is_source(x):
        return to_data(x, y, sample_weight)
    if y is not None or sample_weight is not None:
        raise TypeError(f"a {type(x).__name__} brings its own y and sample_weight")
    if _has_base(x, "PyDataset"):
        return Indexed(x, _encode_batch, plan)
    return Stream(lambda: x, _encode_batch, plan)


def first_batch(x: Any, y: Any = None, sample_weight: Any = None) -> Data:
    """Arrays count as one batch."""
    data = to_batches(Plan(), x, y, sample_weight)
    if (batch := next(data.peek(), None) if isinstance(data, Source) else data) is None:
        raise Error("the data is empty")
    return batch
