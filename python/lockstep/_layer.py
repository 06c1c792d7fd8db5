from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

from lockstep import _native
from lockstep._arguments import Array


class Layer:
    """A layer of a `Model`. Freezing or thawing it counts from the next step, with no `compile`."""

    def __init__(self, native: _native.Layer, turn: AbstractContextManager[Any]) -> None:
        self._native, self._turn = native, turn

    def __repr__(self) -> str:
        return f"<{self._native.class_name()} name={self.name}, trainable={self.trainable}>"

    @property
    def name(self) -> str:
        return self._native.name()

    @property
    def trainable(self) -> bool:
        """Setting it also sets that of the layers inside."""
        return self._native.trainable()

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        with self._turn:
            self._native.set_trainable(bool(trainable))

    @property
    def layers(self) -> list[Layer]:
        """Those directly inside this one."""
        return [Layer(layer, self._turn) for layer in self._native.layers()]

    def get_layer(self, name: str) -> Layer:
        return Layer(self._native.get_layer(name), self._turn)

    def get_weights(self) -> list[Array]:
        with self._turn:
            return [weight.value() for weight in self._native.weights()]
