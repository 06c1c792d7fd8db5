"""What a checkpoint keeps of a callback that is written in Python."""

import json
import numbers
from pathlib import Path
from typing import Any

import numpy as np

from lockstep.errors import _warn

# Keras's own callbacks have no get_state.
_KERAS_NUMBERS = {
    "EarlyStopping": ["best", "best_epoch", "stopped_epoch", "wait"],
    "ReduceLROnPlateau": ["best", "cooldown_counter", "wait"],
    "ModelCheckpoint": ["best", "_batches_seen_since_last_saving", "_last_batch_seen"],
    "SwapEMAWeights": ["_ema_weights_in_model"],
}
# These are kept in other ways, or are set again when a run resumes.
_NOT_STATE = {"model", "_model", "params"}
_NOT_STATE_IN_KERAS = {
    "best_weights",
    "monitor_op",
    "min_delta",
    "_current_epoch",
    "keys",
    "writer",
}


def _plain(number: Any) -> int | float | None:
    if number is None:
        return None
    return int(number) if isinstance(number, numbers.Integral) else float(number)


def _outline(value: object) -> object:
    """Differs once an attribute has been set to something else, or has grown."""
    if isinstance(value, numbers.Number | str | None):
        return repr(value)
    return id(value), len(value) if isinstance(value, list | dict | set) else None


class CallbackState:
    """The result of its `get_state`, and beside that what we can tell ourselves."""

    def __init__(self, callback: Any, get_state: Any, set_state: Any) -> None:
        self._callback, self._get_state, self._set_state = callback, get_state, set_state
        self.name = type(callback).__name__
        bases = type(callback).__mro__
        self._keras = {base.__name__ for base in bases if base.__module__.startswith("keras.")}
        self._numbers = [name for base in self._keras for name in _KERAS_NUMBERS.get(base, [])]
        self._at_start: dict[str, object] | None = None
        self._has_warned = False
        watches = (
            f" of {callback.monitor}" if self._numbers and hasattr(callback, "monitor") else ""
        )
        self.checkpoint_name = self.name + watches

    def note_start(self) -> None:
        self._at_start = self._outlines()

    def save(self) -> tuple[str, str, list[Any]]:
        """Its own JSON, ours, and arrays. Each is empty if there is nothing to keep."""
        if self._get_state and not self._set_state:
            raise TypeError(f"{self.name} has get_state but no set_state, so it cannot resume")
        callback = self._callback
        ours: dict[str, Any] = {}
        if self._numbers:
            ours["numbers"] = {n: _plain(getattr(callback, n, None)) for n in self._numbers}
        if "CSVLogger" in self._keras:
            ours["rows"] = Path(callback.filename).read_bytes().decode()
            ours["columns"] = callback.keys
        if not self._get_state and (changed := self._changed_attributes()):
            ours["unkept"] = changed
        weights = callback.best_weights if "EarlyStopping" in self._keras else None
        own = json.dumps(self._get_state()) if self._get_state else ""
        return (
            own,
            json.dumps(ours) if ours else "",
            [np.asarray(w, order="C") for w in weights or []],
        )

    def restore(self, own: str, ours: str, arrays: list[Any]) -> None:
        callback, kept = self._callback, json.loads(ours or "{}")
        for name, value in kept.get("numbers", {}).items():
            setattr(callback, name, value)
        if arrays:
            callback.best_weights = arrays
        if "rows" in kept:
            callback.csv_file.seek(0)
            callback.csv_file.truncate()
            callback.csv_file.write(kept["rows"])
            callback.csv_file.flush()
            callback.append_header = not kept["rows"]
            callback.keys = kept["columns"]
        if own and self._set_state:
            self._set_state(json.loads(own))
        elif (own or "unkept" in kept) and not self._has_warned:
            self._has_warned = True
            lost = ", ".join(kept.get("unkept", ["its state"]))
            _warn(f"{self.name} resumes without {lost}; give it get_state and set_state")

    def _outlines(self) -> dict[str, object]:
        attributes = getattr(self._callback, "__dict__", {})
        return {name: _outline(value) for name, value in attributes.items()}

    def _changed_attributes(self) -> list[str]:
        if self._at_start is None:
            return []
        known = {*_NOT_STATE, *self._numbers}
        if self._numbers or "CSVLogger" in self._keras:
            known |= _NOT_STATE_IN_KERAS
        now = self._outlines()
        return sorted(name for name in now.keys() - known if now[name] != self._at_start.get(name))
