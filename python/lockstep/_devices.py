from typing import NamedTuple, TypedDict

from lockstep import _native


class Placement(TypedDict, total=False):
    """Where a model runs. It changes the speed, never the result."""

    device: str | None
    """One of "cpu", "tpu", "cuda", "xla-cpu", "reference" or "pjrt:PATH"."""
    replicas: int | None
    threads: int | None
    shard: str | None
    """One of "none", "optimizer", "weights", or "auto" for the least that fits."""
    timeout_seconds: float | None
    """The longest that a host waits for the others."""


class Device(NamedTuple):
    name: str
    usable: bool
    details: str


def list_devices() -> list[Device]:
    """Looks for each kind of device, without starting any."""
    return [Device(*report) for report in _native.list_devices()]


def open_strategy(
    placement: Placement, *, debug_nans: bool = False, profile: bool = False
) -> _native.Strategy:
    options: dict[str, object] = dict.fromkeys(Placement.__annotations__)
    if unknown := placement.keys() - options.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return _native.Strategy.on(**{**options, **placement}, debug_nans=debug_nans, profile=profile)
