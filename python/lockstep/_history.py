from lockstep import _native


class History:
    """The logs of each epoch of a `fit`; after a resume, those of the whole run."""

    history: dict[str, list[float]]
    """As in Keras, a validation log has no entry for an epoch that skipped validation."""
    epoch: list[int]
    epoch_seconds: list[float]
    steps: int

    def __init__(self, native: _native.History) -> None:
        self._columns = native.history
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
        last = "".join(f", {name}={values[-1]:.4g}" for name, values in self.history.items())
        return f"<History of {len(self.epoch)} epochs{last}>"
