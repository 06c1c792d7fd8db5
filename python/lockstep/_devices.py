from typing import NamedTuple, TypedDict, cast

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


def placement_of(
    device: str | None,
    replicas: int | None,
    threads: int | None,
    shard: str | None,
    timeout_seconds: float | None,
) -> Placement:
    """Without those that are None."""
    given = Placement(
        device=device,
        replicas=replicas,
        threads=threads,
        shard=shard,
        timeout_seconds=timeout_seconds,
    )
    return cast(Placement, {name: value for name, value in given.items() if value is not None})


def open_strategy(
    placement: Placement,
    *,
    matmul_precision: str = "highest",
    debug_nans: bool = False,
    profile: bool = False,
) -> _native.Strategy:
    return _native.Strategy.on(
        device=placement.get("device"),
        replicas=placement.get("replicas"),
        threads=placement.get("threads"),
        shard=placement.get("shard"),
        timeout_seconds=placement.get("timeout_seconds"),
        matmul_precision=matmul_precision,
        debug_nans=debug_nans,
        profile=profile,
    )
