"""KerasHub's `generate` as one program. KerasHub compiles it only for back ends that it knows."""

import functools
import weakref
from typing import Any

from keras_lockstep.src.function import function
from keras_lockstep.src.trainer.engine import are_same_objects, what_traces_hold


class _CompiledGeneration:
    def __init__(self, model: Any) -> None:
        self._model = weakref.ref(model)
        self._held: list[Any] = []

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        model: Any = self._model()
        if model.run_eagerly:
            return model.generate_step(*args, **kwargs)
        # LoRA or quantization may have changed the model since the last call.
        held = what_traces_hold(model)
        if not are_same_objects(held, self._held):
            self._step, self._held = function(functools.partial(_generate, self._model)), held
        return self._step(*args, **kwargs)


def _generate(model: Any, /, *args: Any, **kwargs: Any) -> Any:
    return model().generate_step(*args, **kwargs)


class Generation:
    @property
    def generate_function(self) -> Any:
        return self._generate_function

    @generate_function.setter
    def generate_function(self, step: Any) -> None:
        is_plain = step is not None and step == getattr(self, "generate_step", None)
        self._generate_function = _CompiledGeneration(self) if is_plain else step
