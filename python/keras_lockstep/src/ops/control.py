"""Branches and loops."""

from collections.abc import Callable, Sequence
from typing import Any

from keras.src import tree

from keras_lockstep.src.conversion import Like, convert_to_tensor, is_number
from keras_lockstep.src.ops.structures import ScopedState, Structure, rehearse
from lockstep import _ops
from lockstep._ops import Tensor

Function = Callable[..., Any]


def cond(pred: Like, true_fn: Function, false_fn: Function) -> Any:
    if is_number(pred) or not _ops.is_tracing():
        return true_fn() if pred else false_fn()
    state = ScopedState(true_fn, false_fn)
    first: list[tuple[Structure, list[Tensor]]] = []

    def branch(function: Function) -> Callable[[], list[Tensor]]:
        def run(_: list[Tensor]) -> list[Tensor]:
            result = function()
            if first:
                return first[0][0].flatten(result, first[0][1])
            first.append((Structure(result), Structure(result).flatten(result)))
            return first[0][1]

        return lambda: state.around(run)(state.values())

    outputs = state.conclude(_ops.cond(convert_to_tensor(pred), branch(true_fn), branch(false_fn)))
    return first[0][0].pack(outputs)


def switch(index: Like, branches: Sequence[Function], *operands: Any) -> Any:
    if len(branches) == 1:
        return branches[0](*operands)
    number, half = convert_to_tensor(index, "int32"), len(branches) // 2
    return cond(
        number < half,
        lambda: switch(number, branches[:half], *operands),
        lambda: switch(number - half, branches[half:], *operands),
    )


def _settled(given: Any, step: Callable[[Any], Any]) -> tuple[Structure, list[Tensor]]:
    """A carry that starts as a Python number takes the dtype that a step gives it."""
    structure = Structure(given)
    tensors = structure.flatten(given)
    if not any(type(leaf) is float or type(leaf) is int for leaf in tree.flatten(given)):
        return structure, tensors
    after: list[Tensor] = []
    rehearse(lambda: after.extend(structure.flatten(step(structure.pack(tensors)), tensors)))
    return structure, structure.flatten(given, after)


def while_loop(
    cond: Function, body: Function, loop_vars: Any, maximum_iterations: Like = None
) -> Any:
    is_sequence = isinstance(loop_vars, tuple | list)
    given = tuple(loop_vars) if is_sequence else (loop_vars,)

    def step(values: Any) -> Any:
        result = body(*values)
        return tuple(result) if is_sequence and isinstance(result, tuple | list) else (result,)

    structure, start = _settled(given, step)
    state = ScopedState(lambda: step(structure.pack(start)))
    is_known = not isinstance(maximum_iterations, Tensor)
    most = int(maximum_iterations) if is_known and maximum_iterations is not None else None

    def goes_on(now: list[Tensor]) -> Tensor:
        def test(own: list[Tensor]) -> list[Tensor]:
            holds = convert_to_tensor(cond(*structure.pack(own[1:])), "bool")
            return [holds if is_known else holds & (own[0] < maximum_iterations)]

        return state.around(test)(now)[-1]

    def advance(now: list[Tensor]) -> list[Tensor]:
        return [now[0] + 1, *structure.flatten(step(structure.pack(now[1:])), start)]

    first = [*state.values(), _ops.full((), 0, "int32"), *start]
    last = structure.pack(
        state.conclude(_ops.while_loop(goes_on, state.around(advance), first, most))[1:]
    )
    return last if is_sequence else last[0]


def fori_loop(lower: Like, upper: Like, body_fun: Function, init_val: Any) -> Any:
    if is_number(lower) and is_number(upper):
        steps = _ops.arange(max(upper - lower, 0), "int32") + lower
        return scan(lambda value, index: (body_fun(index, value), None), init_val, steps)[0]
    return while_loop(
        lambda index, _: index < upper,
        lambda index, value: (index + 1, body_fun(index, value)),
        (convert_to_tensor(lower, "int32"), init_val),
    )[1]


def scan(
    f: Function,
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    if not callable(f):
        raise TypeError(f"`f` should be a callable. Received: f={f}")
    if not isinstance(unroll, int) or (unroll < 1 and unroll is not False):
        raise ValueError(f"`unroll` must be an positive integer or boolean. Received: {unroll}")
    items = Structure(xs)
    sequences = items.flatten(xs)
    if not sequences and length is None:
        raise ValueError("Got no `xs` to scan over and `length` not provided.")
    count = sequences[0].shape[0] if length is None else int(length)

    def one_step(carry: Any) -> Any:
        return f(carry, items.pack([_ops.full(x.shape[1:], 0, x.dtype) for x in sequences]))[0]

    carries, start = _settled(init, one_step)
    state = ScopedState(lambda: one_step(carries.pack(start)))
    stacked: list[Structure] = []

    def step(now: list[Tensor], own: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        def run(carry: list[Tensor]) -> list[Tensor]:
            after, y = f(carries.pack(carry), items.pack(own[1:]))
            stacked.append(Structure(y))
            return carries.flatten(after, start) + stacked[0].flatten(y)

        results = state.around(run)(now)
        return results[: len(now)], results[len(now) :]

    steps = [_ops.arange(count, "int32"), *sequences]
    last, ys = _ops.scan(step, state.values() + start, steps, reverse)
    return carries.pack(state.conclude(last)), stacked[0].pack(ys)


def map(f: Function, xs: Any) -> Any:
    return scan(lambda _, x: ((), f(x)), (), xs)[1]


def vectorized_map(function: Function, elements: Any) -> Any:
    return map(function, elements)


def associative_scan(f: Function, elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    if not callable(f):
        raise TypeError(f"`f` should be a callable. Received: f={f}")
    structure = Structure(elems)
    values = [_ops.flip(x, axis) if reverse else x for x in structure.flatten(elems)]
    size = values[0].shape[axis]
    if any(x.shape[axis] != size for x in values):
        shapes = [x.shape for x in values]
        raise ValueError(
            f"Array inputs to associative_scan must have the same first dimension: {shapes}"
        )

    def part(start: int, stop: int) -> list[Tensor]:
        return [_ops.slice(x, axis, start, stop, 1) for x in values]

    # Each round doubles how far back every position has looked.
    for reach in (1 << power for power in range(max(size - 1, 0).bit_length())):
        joined = f(structure.pack(part(0, size - reach)), structure.pack(part(reach, size)))
        pairs = zip(part(0, reach), structure.flatten(joined), strict=True)
        values = [_ops.concatenate(pair, axis) for pair in pairs]
    return structure.pack([_ops.flip(x, axis) if reverse else x for x in values])
