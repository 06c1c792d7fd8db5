"""Keras's scopes of names and devices."""

import contextlib
from collections.abc import Iterator
from typing import Any

from keras.src.backend.common import global_state
from keras.src.backend.common.name_scope import current_path
from keras.src.backend.common.name_scope import name_scope as keras_name_scope

from lockstep import _ops


class name_scope(keras_name_scope):  # type: ignore[misc]
    """Also names the engine's ops, for its errors and profiles."""

    def __enter__(self) -> Any:
        super().__enter__()
        self._engine_scope = _ops.scope(current_path())
        self._engine_scope.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._engine_scope.__exit__(None, None, None)
        super().__exit__(*error)


def running_layer() -> Any:
    """The layer whose `call` this is, or None. It knows what Keras does not tell its back ends."""
    scopes = global_state.get_global_attribute("name_scope_stack")
    return scopes[-1].caller if scopes else None


@contextlib.contextmanager
def device_scope(device_name: Any) -> Iterator[None]:
    """Changes nothing: code outside a step runs on the CPU, and steps where the strategy says."""
    yield
