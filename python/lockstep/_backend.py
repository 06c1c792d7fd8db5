"""Lockstep as the back end of Keras, and what a loop of your own needs."""

import importlib
import importlib.metadata
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

from lockstep import _ops
from lockstep.errors import Error

P = ParamSpec("P")
T = TypeVar("T")


def expect_keras_version() -> None:
    """Keras's interface to its back ends is private, and changes with each minor version."""
    try:
        version = importlib.metadata.version("keras")
    except importlib.metadata.PackageNotFoundError:
        version = "none"
    if not version.startswith("3.16."):
        raise Error(
            f"Lockstep is a back end of Keras 3.16, but the installed version is {version}; "
            'run pip install "keras~=3.16.0"'
        )


def _keras_backend() -> str | None:
    """None until Keras is imported."""
    keras = sys.modules.get("keras")
    return None if keras is None else str(keras.backend.backend())


def is_keras_backend() -> bool:
    return _keras_backend() == "lockstep"


def use_as_keras_backend() -> None:
    """Makes Keras run on Lockstep. Call it before `import keras`."""
    expect_keras_version()
    if (chosen := _keras_backend()) not in (None, "lockstep"):
        raise Error(
            f'Keras is already imported, on the back end "{chosen}". Call use_as_keras_backend() '
            "before anything imports keras, as tensorflow and keras_hub may; in a notebook, "
            "restart the kernel first"
        )
    os.environ.update(KERAS_BACKEND="lockstep", KERAS_ALLOW_UNOFFICIAL_BACKEND="1")


def backend_module(name: str) -> ModuleType:
    """A module of `keras_lockstep.src`, which Keras must be the first to import."""
    if os.environ.get("KERAS_BACKEND") == "lockstep":
        importlib.import_module("keras")
    if not is_keras_backend():
        raise Error("this needs Keras on Lockstep: call lockstep.use_as_keras_backend() first")
    return importlib.import_module(f"keras_lockstep.src.{name}")


def function(step: Callable[P, T]) -> Callable[P, T]:
    """Makes `step` one program, which runs where `set_strategy` says.

    It is traced once for each shape of its arrays and tensors, and each value of its other
    arguments. It means what it computes on the whole batch, however many replicas share that.
    """
    compiled: Callable[P, T] = backend_module("function").function(step)
    return compiled


def gradients(loss: Any, sources: Any) -> Any:
    """The gradients of the sum of `loss`, nested as the variables or tensors of `sources` are.

    That of a source which the loss does not depend on is None.
    """
    return backend_module("ops.gradients").gradients(loss, sources)


def print(label: str, value: Any) -> None:
    """Shows a tensor each time that its step runs."""
    _ops.print(label, backend_module("conversion").convert_to_tensor(value))
