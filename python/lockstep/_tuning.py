from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from lockstep import _native
from lockstep._arguments import Batches, Inputs
from lockstep._backend import backend_module, is_keras_backend
from lockstep._devices import placement_of
from lockstep._keras import built_on, copy_of
from lockstep._model import Model
from lockstep._sources import Plan, to_batches


@dataclass(frozen=True)
class Tuning:
    """The advice of `tune`. Printing it gives the report."""

    batch_size: int
    learning_rate: float
    warmup_steps: int
    steps_per_execution: int
    noise_scale: float | None
    reasons: list[str] = field(repr=False)
    caveats: list[str] = field(repr=False)
    measurements: dict[str, Any] = field(repr=False)
    """The rest of what `lockstep tune --json` prints, such as "speeds" and "range_test"."""
    report: str = field(repr=False)
    svg: str = field(repr=False)

    def __str__(self) -> str:
        return self.report

    def _repr_svg_(self) -> str:
        return self.svg


def tune(
    model: Any,
    x: Inputs | Batches,
    y: Inputs | None = None,
    sample_weight: Inputs | None = None,
    *,
    batch_sizes: Iterable[int] = (),
    max_memory_bytes: int | None = None,
    trial_steps: int | None = None,
    max_seconds: float | None = None,
    steps_per_execution: int | None = None,
    device: str | None = None,
    replicas: int | None = None,
    threads: int | None = None,
    shard: str | None = None,
    timeout_seconds: float | None = None,
) -> Tuning:
    """Measures a compiled model on its device and advises how to train it, changing nothing.

    `model` is any Keras model if Lockstep is Keras's back end. Else it is a `Model`, or a Keras
    model, which alone takes the last six arguments, as `from_keras` does.
    """
    placement = placement_of(device, replicas, threads, shard, timeout_seconds)
    is_copied = not isinstance(model, Model) and not is_keras_backend()
    if not is_copied and (placement or steps_per_execution is not None):
        setter = "its compile" if isinstance(model, Model) else "set_strategy and compile"
        name = min(placement, default="steps_per_execution")
        raise TypeError(f"unexpected keyword argument {name!r}: this model has it from {setter}")
    turn: AbstractContextManager[Any] = nullcontext()
    if not isinstance(model, Model) and is_keras_backend():
        native, data = backend_module("trainer.tuning").for_tuner(model, x, y, sample_weight)
    else:
        if not isinstance(model, Model):
            x = built_on(model, x)
            model, _ = copy_of(model, steps_per_execution or 0, placement)
        native, data, turn = model._native, to_batches(Plan(), x, y, sample_weight), model._turn
    with turn:
        results, report, svg = _native.tune(
            native,
            data,
            batch_sizes=list(batch_sizes),
            max_memory_bytes=max_memory_bytes,
            trial_steps=trial_steps,
            max_seconds=max_seconds,
        )
    rest = json.loads(results)
    advice = {part.name: rest.pop(part.name) for part in fields(Tuning) if part.name in rest}
    return Tuning(**advice, measurements=rest, report=report, svg=svg)


def scale_learning_rate(
    rate: float, from_batch: int, to_batch: int, rule: Literal["linear", "square_root"]
) -> float:
    """The rate that matches `rate` at another batch: linear suits SGD, the square root Adam."""
    if rule not in ("linear", "square_root"):
        raise ValueError(f'rule must be "linear" or "square_root", got {rule!r}')
    return _native.scale_learning_rate(rate, from_batch, to_batch, rule == "linear")
