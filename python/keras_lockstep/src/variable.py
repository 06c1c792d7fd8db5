"""Keras's variables, whose values the engine holds."""

import re
from typing import Any

from keras.src.backend.common import KerasVariable
from keras.src.backend.common.stateless_scope import in_stateless_scope
from keras.src.backend.common.symbolic_scope import in_symbolic_scope
from numpy.typing import NDArray

from keras_lockstep.src.conversion import Like, convert_to_tensor, dtype_for
from lockstep import _ops
from lockstep._ops import Tensor


class Variable(KerasVariable):  # type: ignore[misc]
    #: None until it is initialized.
    engine: _ops.Variable | None = None

    @property
    def _value(self) -> Tensor | None:
        return None if self.engine is None else self.engine.read()

    @_value.setter
    def _value(self, value: Like) -> None:
        if value is None:
            self.engine = None
        elif self.engine is None:
            self._initialize(value)
        else:
            self._direct_assign(value)

    @property
    def value(self) -> Any:
        if self.engine is None and in_symbolic_scope():
            # Keras would run the initializer, which may need values, only to learn a shape.
            return self._maybe_autocast(_ops.full(self.shape, 0, dtype_for(self._dtype)))
        return super().value

    def _initialize(self, value: Like) -> None:
        # Checkpoints go by this name, and Keras's numbers depend on what the process built before.
        name = re.sub(r"_\d+", "", self.name)
        self.engine = _ops.Variable(convert_to_tensor(value, self._dtype), name)

    def _initialize_with_initializer(self, initializer: Any) -> None:
        # It happens once, and so is no part of a step that builds a layer or an optimizer.
        with _ops.outside_step():
            super()._initialize_with_initializer(initializer)

    def _direct_assign(self, value: Like) -> None:
        if self.engine is None:
            self._initialize(value)
        else:
            self.engine.assign(convert_to_tensor(value))

    def _convert_to_tensor(self, value: Like, dtype: Any = None) -> Tensor:
        return convert_to_tensor(value, dtype)

    def numpy(self) -> NDArray[Any]:
        if self.engine is None or in_stateless_scope() or self.dtype != self._dtype:
            return convert_to_tensor(self.value).numpy()
        return self.engine.numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"engine": None if self.engine is None else self.engine.numpy()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if state["engine"] is not None:
            self._initialize(state["engine"])
