"""Nested Python values, through ops that take flat lists of tensors."""

from collections.abc import Callable, Sequence
from typing import Any

from keras.src import tree
from keras.src.backend.common import StatelessScope
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask
from keras.src.backend.common.stateless_scope import get_stateless_scope

from keras_lockstep.src.conversion import convert_to_tensor, is_number
from lockstep import _ops
from lockstep._ops import Tensor


class Structure:
    """The nesting of a value, with its Nones and which of its tensors have masks."""

    def __init__(self, value: Any, keeps_masks: bool = False) -> None:
        self._nesting = tree.map_structure(lambda _: 0, value)
        leaves = tree.flatten(value)
        self._is_none = [leaf is None for leaf in leaves]
        self._is_masked = [keeps_masks and get_keras_mask(leaf) is not None for leaf in leaves]

    def flatten(self, value: Any, like: Sequence[Tensor] = ()) -> list[Tensor]:
        """Python numbers take the dtypes of `like`."""
        leaves = tree.flatten(value)
        if [leaf is None for leaf in leaves] != self._is_none:
            raise ValueError(f"expected a value nested like {self._nesting}, got {value!r:.200}")
        present = [leaf for leaf in leaves if leaf is not None]
        dtypes = {place: tensor.dtype for place, tensor in enumerate(like)}
        tensors = [
            convert_to_tensor(leaf, dtypes.get(place) if is_number(leaf) else None)
            for place, leaf in enumerate(present)
        ]
        masked = (leaf for leaf, has in zip(leaves, self._is_masked, strict=True) if has)
        return tensors + [convert_to_tensor(get_keras_mask(leaf)) for leaf in masked]

    def pack(self, tensors: Sequence[Tensor]) -> Any:
        rest = iter(tensors)
        leaves = [None if is_none else next(rest) for is_none in self._is_none]
        for leaf, has_mask in zip(leaves, self._is_masked, strict=True):
            if has_mask:
                set_keras_mask(leaf, next(rest))
        return tree.pack_sequence_as(self._nesting, leaves)


def _inner_scope(values: dict[int, Tensor]) -> Any:
    outer, scope = get_stateless_scope(), StatelessScope(initialize_variables=False)
    scope.state_mapping = outer.state_mapping | values
    return scope


def rehearse(body: Callable[[], Any]) -> dict[int, Any]:
    """Traces `body` in a branch that never runs. Gives what it assigns under a StatelessScope."""
    assigned: dict[int, Any] = {}

    def note(update: tuple[Any, Any]) -> None:
        assigned[id(update[0])] = update[0]
        StatelessScope.add_update(get_stateless_scope(), update)

    def run() -> list[Tensor]:
        if get_stateless_scope() is None:
            body()
            return []
        with _inner_scope({}) as scope:
            scope.add_update = note
            body()
        return []

    _ops.cond(_ops.full((), 0, "bool"), run, list)
    return assigned


class ScopedState:
    """Under a StatelessScope an assignment is a tensor in a dict, which cannot leave a body.

    So the variables that bodies assign there travel as further values.
    """

    def __init__(self, *bodies: Callable[[], Any]) -> None:
        self._variables: dict[int, Any] = {}
        for body in bodies if get_stateless_scope() is not None else ():
            self._variables |= rehearse(body)

    def values(self) -> list[Tensor]:
        return [convert_to_tensor(v.value, v._dtype) for v in self._variables.values()]

    def around(
        self, body: Callable[[list[Tensor]], list[Tensor]]
    ) -> Callable[[list[Tensor]], list[Tensor]]:
        """`body`, with the state's values before its own, in and out."""
        count = len(self._variables)

        def run(tensors: list[Tensor]) -> list[Tensor]:
            with _inner_scope(dict(zip(self._variables, tensors, strict=False))):
                results = body(tensors[count:])
                return self.values() + results

        return run if count else body

    def conclude(self, tensors: list[Tensor]) -> list[Tensor]:
        for variable, value in zip(self._variables.values(), tensors, strict=False):
            variable.assign(value)
        return tensors[len(self._variables) :]
