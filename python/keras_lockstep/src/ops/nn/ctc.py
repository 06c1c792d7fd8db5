"""Connectionist temporal classification (Graves et al., 2006): its loss and its decoders."""

import math

from keras.src.backend.common.dtypes import result_type

from keras_lockstep.src.conversion import Like, cast, convert_to_tensor
from lockstep import _ops
from lockstep._ops import Tensor

# Keras's logarithm of 0. A target that cannot be spelled then has a finite loss and gradient.
_IMPOSSIBLE = -1e5

_Step = tuple[list[Tensor], list[Tensor]]


def _scores(x: Like) -> Tensor:
    tensor = convert_to_tensor(x)
    if tensor.ndim != 3:
        raise ValueError(f"expected scores of shape (batch, steps, classes), got {tensor.shape}")
    return cast(tensor, result_type(tensor.dtype, "float32"))


def _within(lengths: Like, size: int) -> Tensor:
    return _ops.arange(size, "int32") < _ops.reshape(cast(lengths, "int32"), [-1, 1])


def _pick(x: Tensor, places: Tensor) -> Tensor:
    """Along the second axis, for each example."""
    return _ops.gather(x, places, 1, 1)


def _delayed(x: Tensor, places: int, fill: float) -> Tensor:
    start = _ops.full((x.shape[0], places), fill, x.dtype)
    return _ops.concatenate([start, x], 1)[:, : x.shape[1]]


def ctc_loss(
    target: Like, output: Like, target_length: Like, output_length: Like, mask_index: int = 0
) -> Tensor:
    logs, labels = _ops.log_softmax(_scores(output), -1), cast(target, "int32")
    batch, steps, classes = logs.shape
    is_label = _within(target_length, labels.shape[1])
    blanks = _ops.full(labels.shape, mask_index % classes, "int32")
    labels = _ops.where(is_label, labels, blanks)
    message = f"the label {{}} is outside the range 0 to {classes - 1} of the {classes} classes"
    _ops.check((labels >= 0) & (labels < classes), labels, message)
    # The states are the labels, with a blank before, between and after them.
    pairs = _ops.reshape(_ops.stack([blanks, labels], 2), (batch, -1))
    states = _ops.concatenate([pairs, _ops.full((batch, 1), mask_index % classes, "int32")], 1)
    skip_cost = cast(states == _delayed(states, 2, -1), logs.dtype) * _IMPOSSIBLE

    def advance(carry: list[Tensor], item: list[Tensor]) -> _Step:
        (alpha,), (emitted, is_running) = carry, item
        ways = [alpha, _delayed(alpha, 1, _IMPOSSIBLE), _delayed(alpha, 2, _IMPOSSIBLE) + skip_cost]
        after = _ops.logsumexp(_ops.stack(ways, 0), [0], False) + emitted
        return [_ops.where(is_running[:, None], after, alpha)], []

    first = cast(_ops.arange(states.shape[1], "int32") > 0, logs.dtype) * _IMPOSSIBLE
    emissions = _ops.transpose(_pick(_ops.moveaxis(logs, 2, 1), states), [2, 0, 1])
    items = [emissions, _within(output_length, steps).T]
    (alpha,), _ = _ops.scan(advance, [_ops.broadcast_to(first, states.shape)], items, False)
    end = 2 * _ops.sum(cast(is_label, "int32"), [1], False)
    return -_ops.logaddexp(_pick(alpha, end), _pick(_delayed(alpha, 1, _IMPOSSIBLE), end))


def _greedy(scores: Tensor, is_step: Tensor, blank: int, merges: bool) -> tuple[Tensor, Tensor]:
    best = _ops.where(is_step, _ops.argmax(scores, -1), blank)
    is_dropped = best == blank
    if merges:
        is_dropped = is_dropped | (best == _delayed(best, 1, -1))
    order = _ops.argsort(cast(is_dropped, "int32"), 1, False)
    total = _ops.sum(_ops.where(is_step, _ops.max(scores, [-1], False), 0), [1], True)
    return _pick(_ops.where(is_dropped, -1, best), order)[None], -total


def _advance_beams(beams: list[Tensor], logs: Tensor, blank: int) -> list[Tensor]:
    """A beam is a path, its length, and its log-probabilities to end in a blank and in a label."""
    paths, lengths, closed, opened = beams
    (batch, width, steps), classes = paths.shape, logs.shape[1]
    total, places = _ops.logaddexp(closed, opened), _ops.arange(steps, "int32")
    is_last = places == lengths[..., None] - 1
    last = _ops.max(_ops.where(is_last, paths, -1), [2], False)
    # A label is said twice only with a blank between.
    grown = _ops.where(_ops.one_hot(last, classes, "bool"), closed[..., None], total[..., None])
    labels = _ops.where(_ops.arange(classes, "int32") == blank, -math.inf, logs)
    grown = _ops.reshape(grown + labels[:, None], (batch, -1))

    # A grown path that is a beam already joins that beam.
    is_alive = total > -math.inf
    stems = _ops.where(is_last, -1, paths)
    is_child = _ops.all(stems[:, :, None] == paths[:, None], [3], False) & is_alive[:, None]
    has_parent = _ops.any(is_child, [2], False) & is_alive & (lengths > 0)
    twins = _ops.argmax(cast(is_child, "int32"), 2) * classes + _ops.maximum(last, 0)
    joined = _ops.where(has_parent, _pick(grown, twins), -math.inf)
    gone = _ops.where(has_parent, -math.inf, _ops.full(twins.shape, math.inf, grown.dtype))
    grown = _ops.scatter_along_axis(grown, twins, gone, "min", 1)

    closed = _ops.pad(total + logs[:, blank, None], 1, 0, width * classes, "zeros")
    closed = _ops.where(_ops.arange(closed.shape[1], "int32") < width, closed, -math.inf)
    opened = _ops.concatenate([_ops.logaddexp(opened + _pick(logs, last), joined), grown], 1)
    _, best = _ops.top_k(_ops.logaddexp(closed, opened), width)
    is_new = best >= width
    parents = _ops.where(is_new, (best - width) // classes, best)
    paths, lengths = _pick(paths, parents), _pick(lengths, parents)
    is_added = is_new[..., None] & (places == lengths[..., None])
    paths = _ops.where(is_added, ((best - width) % classes)[..., None], paths)
    return [paths, lengths + cast(is_new, "int32"), _pick(closed, best), _pick(opened, best)]


def _beam_search(
    scores: Tensor, is_step: Tensor, blank: int, width: int, count: int
) -> tuple[Tensor, Tensor]:
    if not 1 <= count <= width:
        raise ValueError(f"top_paths must be from 1 to the beam_width of {width}, got {count}")

    def advance(beams: list[Tensor], item: list[Tensor]) -> _Step:
        after = _advance_beams(beams, item[0], blank)
        return [
            _ops.where(_ops.reshape(item[1], [-1] + [1] * (old.ndim - 1)), new, old)
            for new, old in zip(after, beams, strict=True)
        ], []

    batch, steps, _ = scores.shape
    never = _ops.full((batch, width), -math.inf, scores.dtype)
    empty = [_ops.full((batch, width, steps), -1, "int32"), _ops.full((batch, width), 0, "int32")]
    start = [*empty, _ops.where(_ops.arange(width, "int32") == 0, 0, never), never]
    logs = _ops.moveaxis(_ops.log_softmax(scores, -1), 1, 0)
    (paths, _, closed, opened), _ = _ops.scan(advance, start, [logs, is_step.T], False)
    totals = _ops.logaddexp(closed, opened)[:, :count]
    found = _ops.where(totals[..., None] > -math.inf, paths[:, :count], -1)
    return _ops.moveaxis(found, 1, 0), totals


def ctc_decode(
    inputs: Like,
    sequence_lengths: Like,
    strategy: str = "greedy",
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
    mask_index: int | None = 0,
) -> tuple[Tensor, Tensor]:
    scores = _scores(inputs)
    is_step = _within(sequence_lengths, scores.shape[1])
    blank = (-1 if mask_index is None else mask_index) % scores.shape[2]
    if strategy == "greedy":
        return _greedy(scores, is_step, blank, merge_repeated)
    if strategy == "beam_search":
        return _beam_search(scores, is_step, blank, beam_width, top_paths)
    raise ValueError(
        f"Invalid strategy {strategy}. Supported values are 'greedy' and 'beam_search'."
    )
