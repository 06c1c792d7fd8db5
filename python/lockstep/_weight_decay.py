"""A Keras optimizer's `exclude_from_weight_decay`, which its config leaves out."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from lockstep import _native

# For each weight of a copy, a weak reference to the Keras variable that it came from.
Origins: TypeAlias = Sequence[tuple[Callable[[], Any], _native.Variable]]


def excluded_weights(
    keras_optimizer: Any, network: _native.Layer, origins: Origins
) -> list[_native.Variable]:
    keys = getattr(keras_optimizer, "_exclude_from_weight_decay", None) or set()
    pattern = getattr(keras_optimizer, "_exclude_from_weight_decay_pattern", None)
    if not keys and not pattern:
        return []
    if not origins and (keys or not network.weights()):
        raise TypeError(
            "the optimizer excludes from weight decay what this model does not have; use "
            "var_names on a built model, or make the model with from_keras"
        )
    excluded = []
    for origin, weight in origins or [(lambda: None, weight) for weight in network.weights()]:
        variable = origin()
        name = weight.name() if variable is None else variable.name
        is_listed = variable is not None and keras_optimizer._var_key(variable) in keys
        if is_listed or (pattern and pattern.search(name)):
            excluded.append(weight)
    return excluded
