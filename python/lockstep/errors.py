"""What the engine raises and warns with."""

import signal
import sys
import warnings


class Error(RuntimeError):
    """A bad file, bad data or a failed run. The message names the cause and the values."""


class LockstepWarning(UserWarning):
    """The category of every warning of the engine."""


_LIBRARIES = ("keras", "keras_lockstep", "lockstep")
_WAY_TO_RUN_CODE = (
    "To run Python code, call lockstep.use_as_keras_backend() before importing keras, and use "
    "Keras's own fit and load_model"
)


def _error(message: str) -> Error:
    """Only Python's users have a way round the refusal of their code."""
    return Error(f"{message}\n{_WAY_TO_RUN_CODE}" if "Python code" in message else message)


def _warn(message: str) -> None:
    """Blames the nearest caller outside this package and Keras."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, LockstepWarning, stacklevel=level)


def _interruption(message: str, number: int) -> BaseException:
    """What a signal becomes, once a run with checkpoints has saved one."""
    if number == signal.SIGINT:
        return KeyboardInterrupt(message)
    print(message, file=sys.stderr)
    return SystemExit(128 + number)
