"""Keeps the variables of a live Keras model and those of its copy in the engine in step."""

from __future__ import annotations

import json
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from lockstep import _native
from lockstep._arguments import Array, describe
from lockstep.errors import Error

# The engine's key for each of Keras's seed generators, so that the next copy draws on from it.
_keys: weakref.WeakKeyDictionary[Any, list[Array]] = weakref.WeakKeyDictionary()


class Pair(NamedTuple):
    theirs: Any
    ours: _native.Variable

    def read_keras(self, dtype: Any = None) -> Array:
        return np.asarray(self.theirs.numpy(), dtype, order="C")

    def keras_holds(self, value: Array) -> bool:
        return np.array_equal(self.read_keras(value.dtype), value, equal_nan=True)


class Stream(NamedTuple):
    """Keras's generator holds a seed and a count of draws; ours has a key of two words."""

    generator: Any
    key: list[_native.Variable]
    draws: _native.Variable

    def copy_to_engine(self, follows_keras_seed: bool) -> None:
        seed, draws = np.asarray(self.generator.state.numpy()).astype("int32")
        self.draws.set_value(np.array(draws))
        key = _keys.get(self.generator)
        if key is None and follows_keras_seed and self.generator.get_config()["seed"] is None:
            key = [np.array(seed), np.array(0, "int32")]
        for word, value in zip(self.key, key or [], strict=False):
            word.set_value(value)

    def copy_to_keras(self) -> None:
        state = np.array(self.generator.state.numpy())
        state[1] = self.draws.value()
        self.generator.state.assign(state)
        _keys[self.generator] = [word.value() for word in self.key]


class Adaptable(NamedTuple):
    """A layer that `fit` may adapt. Keras keeps what it learns outside its weights."""

    theirs: Any
    ours: _native.Layer

    @staticmethod
    def is_waiting(layer: Any) -> bool:
        if hasattr(layer, "set_vocabulary"):
            return not getattr(layer, "_lookup_layer", layer).lookup_table.size()
        return (
            type(layer).__name__ == "Normalization" or getattr(layer, "bin_boundaries", 0) is None
        )

    def copy_to_keras(self) -> None:
        if type(self.theirs).__name__ == "Normalization":
            self.theirs.finalize_state()
        elif self.is_waiting(self.theirs):
            options = json.loads(self.ours.to_json())["config"]
            if options.get("vocabulary"):
                self.theirs.set_vocabulary(options["vocabulary"], options.get("idf_weights"))
            elif options.get("bin_boundaries"):
                self.theirs.bin_boundaries = options["bin_boundaries"]


class Twins:
    """Making it gives the copy what a file lacks: each weight's own options, and running state."""

    def __init__(self, keras_model: Any, copy: _native.Model, follows_keras_seed: bool) -> None:
        self._keras_model, self._copy = keras_model, copy
        self.weights: dict[int, Pair] = {}
        self._recurrent_state: list[Pair] = []
        self._optimizer_state: list[Pair] = []
        self._streams: list[Stream] = []
        self._adaptable: list[Adaptable] = []
        self._trainable = {id(weight) for weight in keras_model.trainable_weights}
        self._pair_layers(keras_model, copy.network())
        for pair in self._recurrent_state:
            pair.ours.set_value(pair.read_keras())
        for stream in self._streams:
            stream.copy_to_engine(follows_keras_seed)

    def _pair_layers(self, theirs: Any, ours: _native.Layer) -> None:
        if hasattr(theirs, "layers"):
            by_name = {layer.name(): layer for layer in ours.layers()}
            for layer in theirs.layers:
                self._pair_layers(layer, by_name[layer.name])
        elif hasattr(theirs, "forward_layer"):
            directions = theirs.forward_layer, theirs.backward_layer
            for layer, own in zip(directions, ours.layers(), strict=True):
                self._pair_layers(layer, own)
        elif hasattr(theirs, "layer"):
            self._pair_layers(theirs.layer, ours.layers()[0])
        else:
            if len(theirs.weights) != len(ours.weights()):
                raise Error(
                    f'the layer "{theirs.name}" has weights that its file lacks, such as LoRA '
                    "adapters in one of its parts. Train it on the Keras back end"
                )
            for pair in map(Pair, theirs.weights, ours.weights()):
                # A file has the adapters merged into the kernel.
                if getattr(theirs, "lora_enabled", False):
                    pair.ours.set_value(pair.read_keras())
                self._pair_weight(ours, pair)
            self._pair_running_state(theirs, ours.running_state())
            if Adaptable.is_waiting(theirs):
                self._adaptable.append(Adaptable(theirs, ours))

    def _pair_weight(self, layer: _native.Layer, pair: Pair) -> None:
        weight = pair.theirs
        known = self.weights.setdefault(id(weight), pair)
        if not known.ours.is_same(pair.ours) or not pair.keras_holds(pair.ours.value()):
            raise Error(
                f'the weight "{weight.path}" does not survive saving "{self._keras_model.name}", '
                "as when two layers share it, so the engine would train another model"
            )
        try:
            if weight.overwrite_with_gradient:
                raise Error("overwrite_with_gradient is not supported")
            options = describe(weight.regularizer), describe(weight.constraint)
            layer.set_weight_options(pair.ours, id(weight) in self._trainable, *options)
        except (Error, TypeError) as error:
            raise Error(f'the weight "{weight.path}": {error}') from None

    def _pair_running_state(self, layer: Any, variables: list[_native.Variable]) -> None:
        if not variables:
            return
        low, high, draws, *states = variables
        generators = [found for part in layer._flatten_layers() for found in part._seed_generators]
        if generators:
            self._streams.append(Stream(generators[0], [low, high], draws))
        if states:
            self._recurrent_state += [
                Pair(*pair) for pair in zip(layer.states, states, strict=True)
            ]

    def pair_optimizer(self) -> None:
        """Also gives the engine's optimizer the state of Keras's."""
        optimizer = self._keras_model.optimizer
        weights = optimizer._trainable_variables if optimizer.built else []
        own = self._copy.optimizer().variables(
            [self.weights[id(weight)].ours for weight in weights if id(weight) in self.weights]
        )
        if [list(item.shape) for item in optimizer.variables] != [item.shape() for item in own]:
            raise Error(
                f'the optimizer of "{self._keras_model.name}" holds the state of other weights; '
                "compile the model with a new one"
            )
        self._optimizer_state = [Pair(*pair) for pair in zip(optimizer.variables, own, strict=True)]
        for pair in self._optimizer_state:
            pair.ours.set_value(pair.read_keras())

    def _pairs(self) -> list[Pair]:
        return [*self.weights.values(), *self._recurrent_state, *self._optimizer_state]

    def copy_to_keras(self) -> None:
        for pair in self._pairs():
            pair.theirs.assign(pair.ours.value())
        for stream in self._streams:
            stream.copy_to_keras()
        for layer in self._adaptable:
            layer.copy_to_keras()

    @contextmanager
    def lend_to_keras(self) -> Iterator[None]:
        """Meanwhile the Keras model is current, and what changes in it reaches the engine."""
        self.copy_to_keras()
        lent = [(pair, pair.read_keras()) for pair in self._pairs()]
        try:
            yield
        finally:
            for pair, before in lent:
                if not pair.keras_holds(before):
                    pair.ours.set_value(pair.read_keras())
