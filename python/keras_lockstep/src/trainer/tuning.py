"""A Keras model for the engine's tuner, which runs its step at rates of its own."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from keras.src.optimizers import SGD

from keras_lockstep.src import distribution_lib
from keras_lockstep.src.conversion import cast
from keras_lockstep.src.trainer import nesting
from keras_lockstep.src.trainer.data import Batches
from keras_lockstep.src.trainer.engine import Phase, run_step
from lockstep import _native
from lockstep._arguments import Data
from lockstep._ops import Tensor
from lockstep._sources import Source


def _inner(optimizer: Any) -> Any:
    return getattr(optimizer, "inner_optimizer", optimizer)


@contextmanager
def _probed(optimizer: Any) -> Iterator[None]:
    """Optimizers have no hook, so this one's methods are replaced for the length of a trace."""
    apply, inner = optimizer.apply, _inner(optimizer)

    def probed_apply(grads: Any, trainable_variables: Any = None) -> None:
        weights = list(trainable_variables or inner._trainable_variables)
        pairs = [(w, g) for w, g in zip(weights, grads, strict=True) if g is not None]
        scale = optimizer.scale_loss(1.0)
        rate = _native.probe_update(
            [weight.engine for weight, _ in pairs], [cast(g, "float32") / scale for _, g in pairs]
        )
        if rate is not None:
            vars(inner)["_get_current_learning_rate"] = lambda: rate
            apply(grads, weights)

    vars(optimizer)["apply"] = probed_apply
    try:
        yield
    finally:
        del vars(optimizer)["apply"]
        vars(inner).pop("_get_current_learning_rate", None)


def _stand_in(optimizer: Any) -> _native.Optimizer:
    """It tells the tuner what it needs to know of the optimizer, and updates nothing."""
    options = {
        "learning_rate": float(optimizer.learning_rate.numpy()),
        "gradient_accumulation_steps": optimizer.gradient_accumulation_steps,
    }
    name = "SGD" if isinstance(optimizer, SGD) else "Adam"
    return _native.Optimizer.from_json(json.dumps({"class_name": name, "config": options}))


def for_tuner(
    model: Any, x: Any, y: Any, sample_weight: Any
) -> tuple[_native.Model, Data | Source]:
    model._assert_compile_called("tune")
    if model.optimizer is None:
        raise ValueError(f'compile "{model.name}" with an optimizer')

    def trace(phase: int, key: str, feeds: list[Tensor]) -> dict[str, Tensor]:
        # The tuner wants the loss of each batch alone.
        model.reset_metrics()
        try:
            with _probed(model.optimizer):
                return run_step(model, Phase(phase), nesting.pack(key, feeds))
        finally:
            model._clear_losses()

    native = _native.TracedModel(trace, distribution_lib.strategy(), 0)
    native.set_optimizer(_stand_in(_inner(model.optimizer)))
    return native, Batches(x, y, sample_weight).data
