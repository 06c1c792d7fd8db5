"""What `keras.distribution` needs. Its devices are the strategy's replicas."""

from typing import Any

from keras.src.backend.common import global_state

from lockstep import _native
from lockstep._strategy import current_strategy


def strategy() -> _native.Strategy:
    """That of `set_strategy`, with a replica for each device of a `DataParallel`."""
    distribution = global_state.get_global_attribute("distribution")
    if distribution is None:
        return current_strategy()
    if not any(base.__name__ == "DataParallel" for base in type(distribution).__mro__):
        raise ValueError(
            f"Lockstep splits no layer, so it cannot run {type(distribution).__name__}; "
            'to divide a large model, use lockstep.set_strategy(shard="weights")'
        )
    return current_strategy(distribution.num_model_replicas)


def list_devices(device_type: str | None = None) -> list[str]:
    chosen = current_strategy()
    kind = {"cuda": "gpu", "tpu": "tpu"}.get(chosen.device(), "cpu")
    is_wanted = device_type is None or device_type.lower() == kind
    return [f"{kind}:{index}" for index in range(chosen.replicas()) if is_wanted]


def get_device_count(device_type: str | None = None) -> int:
    return len(list_devices(device_type))


def initialize(job_addresses: Any, num_processes: int | None, process_id: int | None) -> None:
    """Hosts find each other through `mpirun`, `srun` or the TPU."""
    if num_processes not in (None, hosts := current_strategy().hosts()):
        raise ValueError(
            f"num_processes is {num_processes}, but the job has {hosts}; start it with mpirun"
        )


def distribute_tensor(tensor: Any, layout: Any) -> Any:
    """The engine finds each tensor's layout itself."""
    return tensor
