from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from lockstep import _native
from lockstep._arguments import Inputs, to_data
from lockstep._keras import copy_for
from lockstep._model import Model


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
    x: Inputs,
    y: Inputs | None = None,
    sample_weight: Inputs | None = None,
    *,
    batch_sizes: Iterable[int] = (),
    max_memory_bytes: int | None = None,
    trial_steps: int | None = None,
    max_seconds: float | None = None,
    **options: Any,
) -> Tuning:
    """Measures a compiled model on its device and advises how to train it, changing nothing.

    `model` is a `Model`, or a Keras model with the options of `from_keras`.
    """
    if not isinstance(model, Model):
        model, _ = copy_for(model, x, options)
    if options:
        raise TypeError(f"unexpected keyword argument {min(options)!r}")
    with model._turn:
        results, report, svg = _native.tune(
            model._native,
            to_data(x, y, sample_weight),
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
