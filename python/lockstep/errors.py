"""What the engine raises and warns with."""

import signal
import sys
import warnings


class Error(RuntimeError):
    """A bad file, bad data or a failed run. The message names the cause and the values."""


class LockstepWarning(UserWarning):
    """The category of every warning of the engine."""


def _warn(message: str) -> None:
    """Blames the nearest caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, LockstepWarning, stacklevel=level)


def _interruption(message: str, number: int) -> BaseException:
    """What a signal becomes, once a run with checkpoints has saved one."""
    if number == signal.SIGINT:
        return KeyboardInterrupt(message)
    print(message, file=sys.stderr)
    return SystemExit(128 + number)
