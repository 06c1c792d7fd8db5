"""Recurrent layers: any cell by a scan, and the fast paths of LSTM and GRU."""

from collections.abc import Callable
from typing import Any

from keras.src import tree

from keras_lockstep.src.conversion import Like, cast, convert_to_tensor
from keras_lockstep.src.ops.control import scan
from keras_lockstep.src.scopes import running_layer
from lockstep import _ops
from lockstep._ops import Tensor

Function = Callable[..., Any]
#: The last output, all outputs, and the last states.
Result = tuple[Any, Any, Any]


def _swapped(x: Like) -> Tensor:
    return _ops.moveaxis(convert_to_tensor(x), 0, 1)


def _choose(mask: Tensor, x: Tensor, otherwise: Like) -> Tensor:
    """The mask covers the first axes."""
    return _ops.where(_ops.reshape(mask, mask.shape + (1,) * (x.ndim - mask.ndim)), x, otherwise)


def _unrolled(step: Function, carry: Any, items: Any) -> tuple[Any, Any]:
    outputs = []
    for parts in zip(*tree.flatten(items), strict=True):
        carry, output = step(carry, tree.pack_sequence_as(items, parts))
        outputs.append(output)
    if not outputs:
        raise ValueError("Unrolling requires a fixed number of timesteps.")
    return carry, tree.map_structure(lambda *steps: _ops.stack(steps, 0), *outputs)


def _held(outputs: Tensor, mask: Tensor) -> Tensor:
    """A masked step repeats the output before it."""

    def step(before: Tensor, item: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        now = _choose(item[1], item[0], before)
        return now, now

    held: Tensor = scan(step, _ops.full(outputs.shape[1:], 0, outputs.dtype), (outputs, mask))[1]
    return held


def rnn(
    step_function: Function,
    inputs: Any,
    initial_states: Any,
    go_backwards: bool = False,
    mask: Like = None,
    constants: Any = None,
    unroll: bool = False,
    input_length: int | None = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
    return_all_outputs: bool = True,
) -> Result:
    def in_order(x: Like) -> Tensor:
        steps = convert_to_tensor(x) if time_major else _swapped(x)
        return _ops.flip(steps, 0) if go_backwards else steps

    items = [tree.map_structure(in_order, inputs)]
    if mask is not None:
        given = in_order(cast(tree.flatten(mask)[0], "bool"))
        items.append(_ops.any(given, range(2, given.ndim), False) if given.ndim > 2 else given)
    is_held = True

    def step(states: Any, item: list[Any]) -> tuple[Any, Any]:
        nonlocal is_held
        output, after = step_function(item[0], [*states, *constants] if constants else states)
        old, new = tree.flatten(states), tree.flatten(after)
        kept = [cast(now, before.dtype) for now, before in zip(new, old, strict=True)]
        if mask is not None:
            kept = [_choose(item[1], now, before) for now, before in zip(kept, old, strict=True)]
            # An output that is a state is held with it.
            same = [state for state, now in zip(kept, new, strict=True) if now is output]
            output, is_held = (same[0], True) if same else (output, False)
        return tree.pack_sequence_as(states, kept), output

    start = tree.map_structure(convert_to_tensor, initial_states)
    states, outputs = _unrolled(step, start, items) if unroll else scan(step, start, items)
    if mask is not None and zero_output_for_mask:
        outputs = tree.map_structure(lambda x: _choose(items[1], x, 0), outputs)
    elif not is_held:
        outputs = tree.map_structure(lambda x: _held(x, items[1]), outputs)
    last = tree.map_structure(lambda x: x[-1], outputs)
    if not return_all_outputs:
        outputs = tree.map_structure(lambda x: x[None], last)
    return last, outputs if time_major else tree.map_structure(_swapped, outputs), states


def _zeroes_masked_outputs(kernel: Like) -> bool:
    layer = running_layer()
    if getattr(getattr(layer, "cell", None), "kernel", None) is not kernel:
        raise NotImplementedError
    return bool(layer.zero_output_for_mask)


def cudnn_ok(
    activation: Function, recurrent_activation: Function, unroll: bool, use_bias: bool = True
) -> bool:
    """Whether the engine's LSTM computes this."""
    from keras.src import activations, ops  # They import the back end.

    is_tanh = activation in (activations.tanh, ops.tanh)
    return is_tanh and recurrent_activation in (activations.sigmoid, ops.sigmoid)


def lstm(
    inputs: Like,
    initial_state_h: Like,
    initial_state_c: Like,
    mask: Like,
    kernel: Like,
    recurrent_kernel: Like,
    bias: Like,
    activation: Function,
    recurrent_activation: Function,
    return_sequences: bool = False,
    go_backwards: bool = False,
    unroll: bool = False,
) -> Result:
    if (
        not cudnn_ok(activation, recurrent_activation, unroll)
        or len(getattr(mask, "shape", ())) > 2
    ):
        raise NotImplementedError
    zeroes = mask is not None and _zeroes_masked_outputs(kernel)
    weights = convert_to_tensor(kernel)
    x, recurrent, h, c = (
        cast(x, weights.dtype) for x in (inputs, recurrent_kernel, initial_state_h, initial_state_c)
    )
    mask = None if mask is None else cast(mask, "bool")
    if go_backwards:
        x, mask = _ops.flip(x, 1), None if mask is None else _ops.flip(mask, 1)
    bias = None if bias is None else cast(bias, weights.dtype)
    outputs, h, c = _ops.lstm(x, weights, recurrent, bias, h, c, mask)
    last = _choose(mask[:, -1], h, 0) if zeroes else h.alias()
    if not return_sequences:
        return last, _ops.expand_dims(last, 1), [h, c]
    return last, _choose(mask, outputs, 0) if zeroes else outputs, [h, c]


def gru(
    inputs: Like,
    initial_state: Like,
    mask: Like,
    kernel: Like,
    recurrent_kernel: Like,
    bias: Like,
    activation: Function,
    recurrent_activation: Function,
    return_sequences: bool = False,
    go_backwards: bool = False,
    unroll: bool = False,
    reset_after: bool = True,
) -> Result:
    """The inputs of all steps go through their kernel in one product."""
    if not reset_after:
        raise NotImplementedError
    zeroes = mask is not None and _zeroes_masked_outputs(kernel)
    recurrent = convert_to_tensor(recurrent_kernel)
    dtype, units = recurrent.dtype, recurrent.shape[0]
    biases = _ops.full((2, 1), 0, dtype) if bias is None else cast(bias, dtype)
    projected, inner_bias = cast(inputs, dtype) @ cast(kernel, dtype) + biases[0], biases[1]

    def step(x: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        inner = states[0] @ recurrent + inner_bias
        update, reset = (
            recurrent_activation(x[:, start : start + units] + inner[:, start : start + units])
            for start in (0, units)
        )
        candidate = activation(x[:, 2 * units :] + reset * inner[:, 2 * units :])
        h = update * states[0] + (1 - update) * candidate
        return h, [h]

    start = [cast(initial_state, dtype)]
    return rnn(
        step, projected, start, go_backwards, mask, unroll=unroll, zero_output_for_mask=zeroes
    )


def bidirectional_lstm(*args: Any, **kwargs: Any) -> Any:
    """Keras then runs each direction by its own fast path."""
    raise NotImplementedError


bidirectional_gru = bidirectional_lstm
