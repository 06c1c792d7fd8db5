"""Reading images between their pixels."""

import functools
import itertools
import math
import operator
from typing import Any

from keras_lockstep.src import random
from keras_lockstep.src.conversion import Like, cast, convert_to_tensor, floats, is_float, is_number
from keras_lockstep.src.ops.image.arguments import Images, expect_one_of
from keras_lockstep.src.ops.image.filters import gaussian_blur
from lockstep import _ops
from lockstep._ops import Tensor

_FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")


def _rounded(x: Tensor) -> Tensor:
    """Halves go away from zero."""
    return _ops.sign(x) * _ops.floor(abs(x) + 0.5)


def _back_to(dtype: str, x: Tensor) -> Tensor:
    return cast(x if is_float(dtype) else _rounded(x), dtype)


def _grid(given: Images) -> tuple[Tensor, Tensor]:
    """The rows and the columns."""
    _, height, width, _ = given.batch.shape
    return _ops.arange(height, "float32")[:, None], _ops.arange(width, "float32")


def _sampled(
    given: Images, rows: Tensor, columns: Tensor, interpolation: str, fill_mode: str, fill: Like
) -> Tensor:
    expect_one_of(("nearest", "bilinear"), "interpolation", interpolation)
    expect_one_of(_FILL_MODES, "fill_mode", fill_mode)
    x = floats(given.batch)
    if fill_mode == "constant" and not is_number(fill):
        # The engine fills with a number.
        offset = cast(fill, x.dtype)
        seen = _ops.sample_images(x - offset, rows, columns, interpolation, fill_mode, 0) + offset
    else:
        number = fill if is_number(fill) else 0
        seen = _ops.sample_images(x, rows, columns, interpolation, fill_mode, float(number))
    return given.as_given(_back_to(given.batch.dtype, seen))


def affine_transform(
    images: Like,
    transform: Like,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: Like = 0,
    data_format: str | None = None,
) -> Tensor:
    given, matrices = Images(images, data_format), cast(transform, "float32")
    if matrices.ndim not in (1, 2):
        raise ValueError(
            "Invalid transform rank: expected rank 1 (single transform) or rank 2 (batch of "
            f"transforms). Received input with shape: transform.shape={matrices.shape}"
        )
    if matrices.shape[-1] != 8:
        raise ValueError(
            "Invalid transform shape: expected the last dimension to be 8. "
            f"Received: transform.shape={matrices.shape}"
        )
    entries = _ops.reshape(matrices, (-1, 1, 1, 8))
    a0, a1, a2, b0, b1, b2, c0, c1 = (entries[..., place] for place in range(8))
    y, x = _grid(given)
    depth = c0 * x + c1 * y + 1
    rows, columns = (b0 * x + b1 * y + b2) / depth, (a0 * x + a1 * y + a2) / depth
    return _sampled(given, rows, columns, interpolation, fill_mode, fill_value)


def _projective_basis(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Three points as columns, their adjugate, and the fourth point in terms of them."""
    x, y = points[..., 0], points[..., 1]
    x1, y1, x2, y2 = (
        _ops.gather(values, convert_to_tensor(order), 1, 0)
        for order in ([1, 2, 0], [2, 0, 1])
        for values in (x, y)
    )
    adjugate = _ops.stack([y1 - y2, x2 - x1, x1 * y2 - x2 * y1], 2)
    columns = _ops.stack([x, y, _ops.full(x.shape, 1, x.dtype)], 1)
    return columns[..., :3], adjugate, adjugate @ columns[..., 3:]


def compute_homography_matrix(start_points: Like, end_points: Like) -> Tensor:
    """From the end points to the start points, in a closed form that a step can run."""
    starts, _, start_weights = _projective_basis(cast(start_points, "float32"))
    _, adjugate, end_weights = _projective_basis(cast(end_points, "float32"))
    entries = _ops.reshape(starts @ (start_weights / end_weights * adjugate), (-1, 9))
    return entries[:, :8] / entries[:, 8:]


def perspective_transform(
    images: Like,
    start_points: Like,
    end_points: Like,
    interpolation: str = "bilinear",
    fill_value: Like = 0,
    data_format: str | None = None,
) -> Tensor:
    starts, ends = convert_to_tensor(start_points), convert_to_tensor(end_points)
    for name, points in (("start_points", starts), ("end_points", ends)):
        if points.shape[-2:] != (4, 2) or points.ndim > 3:
            raise ValueError(
                f"Invalid {name} shape: expected (4,2) for a single image or (N,4,2) for a batch. "
                f"Received shape: {points.shape}"
            )
    if starts.shape != ends.shape:
        raise ValueError(
            "start_points and end_points must have the same shape. "
            f"Received start_points.shape={starts.shape}, end_points.shape={ends.shape}"
        )
    transform = compute_homography_matrix(starts.reshape(-1, 4, 2), ends.reshape(-1, 4, 2))
    return affine_transform(images, transform, interpolation, "constant", fill_value, data_format)


def elastic_transform(
    images: Like,
    alpha: Like = 20.0,
    sigma: Like = 5.0,
    interpolation: str = "bilinear",
    fill_mode: str = "reflect",
    fill_value: Like = 0.0,
    seed: Any = None,
    data_format: str | None = None,
) -> Tensor:
    given = Images(images, data_format)
    noise = random.normal((*given.batch.shape[:3], 2), 0, sigma, "float32", seed)
    shifts = gaussian_blur(noise, int(6 * sigma) | 1, sigma, "channels_last") * alpha
    y, x = _grid(given)
    rows, columns = y + shifts[..., 0], x + shifts[..., 1]
    return _sampled(given, rows, columns, interpolation, fill_mode, fill_value)


def _folded(places: Tensor, size: int, fill_mode: str) -> Tensor:
    if fill_mode in ("constant", "nearest") or size == 1:
        return _ops.minimum(_ops.maximum(places, 0), size - 1)
    if fill_mode == "wrap":
        return places % size
    if fill_mode == "mirror":
        return size - 1 - abs(places % (2 * size - 2) - (size - 1))
    return _ops.minimum(places % (2 * size), (-1 - places) % (2 * size))


def _neighbours(at: Tensor, order: int) -> list[tuple[Tensor, Like]]:
    """Positions along one axis, with their weights."""
    if order == 0:
        return [(cast(_rounded(at), "int32"), 1)]
    below = _ops.floor(at)
    return [(cast(below, "int32"), 1 - (at - below)), (cast(below, "int32") + 1, at - below)]


def map_coordinates(
    inputs: Like, coordinates: Like, order: int, fill_mode: str = "constant", fill_value: Like = 0.0
) -> Tensor:
    x, points = convert_to_tensor(inputs), floats(coordinates)
    if points.shape[:1] != (x.ndim,):
        raise ValueError(
            "First dim of `coordinates` must be the same as the rank of `inputs`. "
            f"Received inputs with shape: {x.shape} and coordinates with shape: {points.shape}"
        )
    if points.ndim < 2:
        raise ValueError(
            "Invalid coordinates rank: expected at least rank 2. "
            f"Received input with shape: {points.shape}"
        )
    expect_one_of(_FILL_MODES, "fill_mode", fill_mode)
    expect_one_of((0, 1), "order", order)
    values = _ops.reshape(floats(x), [-1])

    def share(corner: tuple[tuple[Tensor, Like], ...]) -> Tensor:
        place, is_inside = _ops.full((), 0, "int32"), _ops.full((), 1, "bool")
        for (position, _), size in zip(corner, x.shape, strict=True):
            folded = _folded(position, size, fill_mode)
            place, is_inside = place * size + folded, is_inside & (folded == position)
        seen = _ops.gather(values, place, 0, 0)
        if fill_mode == "constant":
            seen = _ops.where(is_inside, seen, cast(fill_value, seen.dtype))
        return seen * math.prod(weight for _, weight in corner)

    corners = itertools.product(*(_neighbours(at, order) for at in points))
    return _back_to(x.dtype, functools.reduce(operator.add, map(share, corners)))
