"""Keras's optimizers, with its options: `Adam(0.01, beta_1=0.8)`."""

import json
from typing import Any

from lockstep import _native
from lockstep._arguments import describe


class Optimizer:
    """Holds its state, so compiling again with the same one carries on."""

    def __init__(self, learning_rate: Any = None, **options: Any) -> None:
        """`learning_rate` is a number, or a schedule as Keras describes or makes it."""
        if learning_rate is not None:
            options["learning_rate"] = learning_rate
        description = {"class_name": type(self).__name__, "config": options}
        self._native = _native.Optimizer.from_json(describe(description))

    @staticmethod
    def _wrap(native: _native.Optimizer) -> "Optimizer":
        optimizer = object.__new__(Optimizer)
        optimizer._native = native
        return optimizer

    @property
    def learning_rate(self) -> float:
        """The next step uses what is set here, and nothing recompiles."""
        return self._native.learning_rate()

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self._native.set_learning_rate(float(rate))

    @property
    def iterations(self) -> int:
        return self._native.iterations()

    def with_learning_rate(self, rate: float, warmup_steps: int = 0) -> "Optimizer":
        """A copy, state included, whose rate rises to `rate` over its next `warmup_steps` steps."""
        return self._wrap(self._native.with_learning_rate(rate, warmup_steps))

    def get_config(self) -> dict[str, Any]:
        return dict(json.loads(self._native.to_json())["config"])


class SGD(Optimizer): ...


class RMSprop(Optimizer): ...


class Adam(Optimizer): ...


class AdamW(Optimizer): ...


class Adamax(Optimizer): ...


class Nadam(Optimizer): ...


class Lamb(Optimizer): ...


class Adagrad(Optimizer): ...


class Adadelta(Optimizer): ...


class Lion(Optimizer): ...
