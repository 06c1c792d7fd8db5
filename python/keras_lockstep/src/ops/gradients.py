"""Gradients, and the functions that change them."""

import functools
from collections.abc import Callable
from typing import Any

from keras.src import tree
from keras.src.backend.common import KerasVariable
from keras.src.backend.common.backend_utils import standardize_argnums
from keras.src.backend.common.stateless_scope import get_stateless_scope

from keras_lockstep.src.conversion import Like, cast, convert_to_tensor, is_float
from keras_lockstep.src.ops.structures import ScopedState, Structure
from lockstep import _ops
from lockstep._ops import Tensor

Function = Callable[..., Any]


def gradients(loss: Like, sources: Any) -> Any:
    """The gradients of the sum of `loss`, nested as the variables or tensors of `sources` are.

    That of a source which the loss does not depend on is None.
    """
    y = convert_to_tensor(loss)
    if not is_float(y.dtype):
        raise ValueError(f"only floats have gradients, but the loss is {y.dtype}")
    scope = get_stateless_scope()
    leaves = tree.flatten(sources)
    for place, leaf in enumerate(leaves):
        if not isinstance(leaf, Tensor | KerasVariable):
            raise TypeError(f"a gradient needs a variable or a tensor, got {type(leaf).__name__}")
        if scope is not None and id(leaf) in scope.state_mapping:
            leaves[place] = scope.state_mapping[id(leaf)]
    tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    variables = [leaf.engine for leaf in leaves if not isinstance(leaf, Tensor)]
    of_tensors = iter(
        _ops.pull_back([y], [_ops.full(y.shape, 1, y.dtype)], tensors) if tensors else ()
    )
    of_variables = iter(_ops.variable_gradients(y, variables) if variables else ())
    found = [next(of_tensors if isinstance(leaf, Tensor) else of_variables) for leaf in leaves]
    return tree.pack_sequence_as(sources, found)


def _or_zeros(gradient: Like, like: Tensor) -> Tensor:
    return _ops.full(like.shape, 0, like.dtype) if gradient is None else cast(gradient, like.dtype)


def _own_node(x: Like) -> Tensor:
    """So that a tensor that the function also knows by another name is told apart."""
    tensor = convert_to_tensor(x)
    return _ops.transpose(tensor, list(range(tensor.ndim)))


def grad(f: Function, argnums: int | tuple[int, ...] = 0) -> Function:
    def gradient_of_f(*args: Any, **kwargs: Any) -> Any:
        places = standardize_argnums(argnums, len(args))
        given = [tree.map_structure(_own_node, x) if i in places else x for i, x in enumerate(args)]
        sources = [given[place] for place in places]
        parts = tree.flatten(gradients(f(*given, **kwargs), sources))
        found = [_or_zeros(*pair) for pair in zip(parts, tree.flatten(sources), strict=True)]
        nested = tree.pack_sequence_as(sources, found)
        return nested[0] if isinstance(argnums, int) else tuple(nested)

    return gradient_of_f


def custom_gradient(fun: Function) -> Function:
    @functools.wraps(fun)
    def with_gradient(*args: Any, **kwargs: Any) -> Any:
        leaves = tree.flatten(args)
        places = [i for i, x in enumerate(leaves) if hasattr(x, "dtype") or type(x) is float]
        returned: list[Structure] = []

        def forward(tensors: list[Tensor]) -> tuple[list[Tensor], Function]:
            given = dict(enumerate(leaves)) | dict(zip(places, tensors, strict=True))
            outputs, gradient = fun(*tree.pack_sequence_as(args, list(given.values())), **kwargs)
            returned.append(Structure(outputs))

            def backward(cotangents: list[Tensor]) -> list[Tensor]:
                parts = tree.flatten(gradient(returned[0].pack(cotangents)))
                if len(parts) == len(leaves):
                    parts = [parts[place] for place in places]
                if len(parts) != len(tensors):
                    raise ValueError(f"expected {len(tensors)} gradients, got {len(parts)}")
                return [
                    _ops.broadcast_to(_or_zeros(part, x), x.shape)
                    for part, x in zip(parts, tensors, strict=True)
                ]

            return returned[0].flatten(outputs), backward

        outputs = _ops.custom_gradient(forward, [convert_to_tensor(leaves[i]) for i in places])
        return returned[0].pack(outputs)

    return with_gradient


def remat(f: Function) -> Function:
    # The arguments are used from outside, so they keep their masks and need not be tensors.
    @functools.wraps(f)
    def forgetful(*args: Any, **kwargs: Any) -> Any:
        state = ScopedState(lambda: f(*args, **kwargs))
        returned: list[Structure] = []

        def run(_: list[Tensor]) -> list[Tensor]:
            result = f(*args, **kwargs)
            returned.append(Structure(result, keeps_masks=True))
            return returned[0].flatten(result)

        outputs = state.conclude(_ops.remat(state.around(run), state.values()))
        return returned[0].pack(outputs)

    return forgetful
