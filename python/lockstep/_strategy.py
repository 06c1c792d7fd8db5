"""Where the steps of Keras programs run."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from lockstep import _native
from lockstep._devices import Placement, open_strategy, placement_of


class Profile(NamedTuple):
    report: str
    """Tables of time and GFLOP/s, by layer and by kernel."""
    trace: str
    """JSON that Perfetto opens."""

    def __str__(self) -> str:
        return self.report


class _Choice:
    def __init__(
        self, placement: Placement, opener: Callable[[Placement], _native.Strategy] = open_strategy
    ) -> None:
        self.placement, self.open = placement, opener
        self.strategy = self.last_used = opener(placement)
        self.by_replicas = {self.strategy.replicas(): self.strategy}


_choice: _Choice | None = None


def set_strategy(
    device: str = "cpu",
    *,
    replicas: int | None = None,
    threads: int | None = None,
    shard: str = "auto",
    matmul_precision: str = "highest",
    timeout_seconds: float | None = None,
    debug_nans: bool = False,
    profile: bool = False,
) -> None:
    """Says where `fit`, `evaluate`, `predict` and each `lockstep.function` run from now on.

    That changes their speed, never their result. `shard` is what the replicas divide among them:
    "none", "optimizer", "weights", or "auto" for the least that fits. With `debug_nans`, a step
    that makes a NaN fails and names the op.
    With `profile`, every kernel is timed for `lockstep.profile()`. A `matmul_precision` of "high"
    or "medium" lets a TPU or GPU round the factors of float32 products.
    """
    global _choice
    placement = placement_of(device, replicas, threads, shard, timeout_seconds)
    opener = functools.partial(
        open_strategy,
        matmul_precision=matmul_precision,
        debug_nans=bool(debug_nans),
        profile=bool(profile),
    )
    _choice = _Choice(placement, opener)


def _chosen() -> _Choice:
    global _choice
    _choice = _choice or _Choice({})
    return _choice


def current_strategy(replicas: int | None = None) -> _native.Strategy:
    """The chosen one, or one like it with so many replicas over all hosts."""
    choice = _chosen()
    total, hosts = replicas or choice.strategy.replicas(), choice.strategy.hosts()
    if total not in choice.by_replicas:
        if total % hosts:
            raise ValueError(f"{hosts} hosts cannot share {total} replicas evenly")
        placement = choice.placement | {"replicas": total // hosts}
        choice.by_replicas[total] = choice.open(placement)
    choice.last_used = choice.by_replicas[total]
    return choice.last_used


def profile() -> Profile:
    """Where the time of all steps went since `set_strategy(profile=True)`."""
    return Profile(*_chosen().last_used.profile())
