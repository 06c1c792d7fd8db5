import re
from typing import Any

import numpy as np

from lockstep import _native


def _join_columns(columns: dict[str, list[float | None]]) -> dict[str, list[Any]]:
    """The engine has "f1_score[0]" and "f1_score[1]" where Keras has arrays."""
    joined: dict[str, list[Any]] = {}
    parts: dict[str, dict[int, list[float | None]]] = {}
    for name, column in columns.items():
        if match := re.fullmatch(r"(.*)\[(\d+)\]", name):
            parts.setdefault(match[1], {})[int(match[2])] = column
        else:
            joined[name] = column
    for name, by_index in parts.items():
        rows = zip(*(by_index[index] for index in sorted(by_index)), strict=True)
        joined[name] = [None if None in row else np.array(row) for row in rows]
    return joined


class History:
    """The logs of each epoch of a `fit`; after a resume, those of the whole run."""

    history: dict[str, list[Any]]
    """As in Keras, a validation log has no entry for an epoch that skipped validation."""
    epoch: list[int]
    epoch_seconds: list[float]
    steps: int

    def __init__(self, native: _native.History) -> None:
        self._columns = _join_columns(native.history)
        self.history = {
            name: values
            for name, column in self._columns.items()
            if (values := [value for value in column if value is not None])
        }
        self.epoch, self.epoch_seconds, self.steps = (
            native.epochs,
            native.epoch_seconds,
            native.steps,
        )

    def epochs_of(self, name: str) -> list[int]:
        """The epochs to which the values of `history[name]` belong."""
        pairs = zip(self.epoch, self._columns[name], strict=False)
        return [epoch for epoch, value in pairs if value is not None]

    def __repr__(self) -> str:
        scalars = {name: row[-1] for name, row in self.history.items() if np.ndim(row[-1]) == 0}
        last = "".join(f", {name}={value:.4g}" for name, value in scalars.items())
        return f"<History of {len(self.epoch)} epochs{last}>"
