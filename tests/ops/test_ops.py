"""The ops give what NumPy and Keras give."""

import numpy as np
import pytest
from harness import BIN, assert_close, integers, normal, run
from keras import ops

INTEGERS = "int8 uint8 int16 uint16 int32 uint32 int64 uint64".split()


def make_inputs():
    wide = [-1e30, -7.5, -1, -1e-12, 0, 1e-5, 0.5, 1, 1.001, 8, 1e30, np.inf, -np.inf, np.nan]
    inputs = {
        "wide": np.float32(wide)[:, None],
        "other": np.float32(wide),
        "unit": np.float32([-1, -0.999, -0.3, -1e-6, 0, 1e-3, 0.5, 0.75, 1]),
        "x": normal(3, 4, 5),
        "ids": integers(8, 3, 4, 5) - 4,
        "rows": 9 * normal(2, 30, seed=1),
        "columns": 9 * normal(2, 30, seed=2),
    }
    for dtype in INTEGERS:
        limits = np.iinfo(dtype)
        drawn = np.random.default_rng(0).integers(limits.min, limits.max, 40, dtype) | 1
        inputs[dtype] = np.concatenate([np.array([limits.max, 1, 3, 5, 7, 31], dtype), drawn])
    for rank in (1, 2, 3):
        inputs[f"images{rank}"] = normal(2, *(7, 6, 5)[:rank], 2, seed=rank)
        inputs[f"kernel{rank}"] = normal(*(3, 2, 2)[:rank], 2, 2, seed=rank)
    return inputs


def functions(given):
    x, y, unit = given["wide"], given["other"], given["unit"]
    for name in "tan arcsin arccos arctanh sinh cosh exp2".split():
        yield name, getattr(np, name)(unit)
    for name in "arctan arcsinh arccosh cbrt log2 log10 ceil trunc isnan isinf".split():
        yield name, getattr(np, name)(x)
    for name in ("arctan2", "hypot", "logaddexp"):
        yield name, getattr(np, name)(x, y)
    yield "floor_divide", unit // np.float32(0.1)


def whole_numbers(given):
    for dtype in INTEGERS:
        a, b = given[dtype], given[dtype][::-1]
        for name in "add subtract multiply floor_divide mod less maximum bitwise_xor".split():
            yield f"{dtype} {name}", getattr(np, name)(a, b)
        for name in ("left_shift", "right_shift"):
            yield f"{dtype} {name}", getattr(np, name)(a, b % 70)
        for name in "invert negative abs sign min sort".split():
            yield f"{dtype} {name}", getattr(np, name)(a)
        yield f"{dtype} argmin", np.int32(a.argmin())


def changed(x, change):
    copy = x.copy()
    change(copy)
    return copy


def arrays(given):
    x, ids = given["x"], given["ids"]
    pairs = (ids[..., 0] % 3, ids[..., 1] % 3)
    part = x[:, :3, :3]
    yield "take", np.take(x, ids, 1)
    yield "take_along_axis", np.take_along_axis(x, ids, 1)
    yield "gather_nd", x[pairs]
    yield "scatter_along_axis", changed(x, lambda y: np.put_along_axis(y, ids, 2 * x, 1))
    yield "scatter add", changed(x, lambda y: np.add.at(y, (slice(None), ids), 1.5))
    yield "scatter min", changed(x, lambda y: np.minimum.at(y, (slice(None), ids), -x[:, ids]))
    yield "scatter_nd", changed(x, lambda y: np.maximum.at(y, pairs, 0.5))
    yield "segment_sum", [x[ids % 4 == segment].sum() for segment in range(5)]
    yield "segment_max", [x[ids % 4 == segment].max(initial=-np.inf) for segment in range(5)]
    yield "block", changed(x, lambda y: np.copyto(y[1:, :3, 3:], x[:2, 1:, 2:4]))
    yield "argsort", x.argsort(1)
    yield "top_k", -np.sort(-x)[..., :2]
    yield "cumsum", x.cumsum(1)
    yield "cumprod", x.cumprod(2)
    yield "prod", x.prod((0, 2))
    yield "variance", x.var(1)
    yield "logsumexp", np.log(np.exp(x).sum((0, 1)))
    for equation, operands in {
        "abc,abd,ade->ce": [part] * 3,
        "aab": [part],
        "aba,cb": [part, part.sum(0)],
        "...b,...b": [x, x[:, :1]],
    }.items():
        yield f"einsum {equation}", np.einsum(equation, *operands)
    for mode in ("reflect", "symmetric", "edge", "wrap"):
        yield f"pad {mode}", np.pad(x, ((0, 0), (9, 2), (0, 0)), mode)


def windows(given):
    for rank in (1, 2, 3):
        x, kernel = given[f"images{rank}"], given[f"kernel{rank}"]
        for padding in ("valid", "same"):
            name, strided = f"{rank} {padding}", ((2, 1, 3)[:rank], padding)
            yield f"{name} conv", ops.conv(x, kernel, *strided)
            yield f"{name} dilated", ops.conv(x, kernel, 1, padding, dilation_rate=2)
            yield f"{name} grouped", ops.conv(np.concatenate([x, -2 * x], -1), kernel, *strided)
            yield f"{name} conv_transpose", ops.conv_transpose(x, kernel, *strided)
            yield f"{name} max_pool", ops.max_pool(x, 3, *strided)
            yield f"{name} average_pool", ops.average_pool(x, 3, *strided)
    images = given["images2"]
    for how in ("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5"):
        for antialias in (False, True):
            resized = ops.image.resize(images, (3, 13), how, antialias)
            yield f"resize {how} {str(antialias).lower()}", resized
    positions = np.stack([given["rows"], given["columns"]], 1)
    for order, how in enumerate(("nearest", "bilinear")):
        for fill in ("constant", "nearest", "wrap", "reflect", "mirror"):
            planes = [
                [ops.image.map_coordinates(image[..., c], at, order, fill, 0.5) for c in (0, 1)]
                for image, at in zip(images, positions, strict=True)
            ]
            yield f"sample {how} {fill}", np.moveaxis(np.array(planes), 1, 2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_ops_match_numpy_and_keras(tmp_path):
    given = make_inputs()
    np.savez(tmp_path / "in.npz", **given)
    close, exact = dict(functions(given)), dict(whole_numbers(given))
    others = dict(arrays(given)) | dict(windows(given))
    for device in ("reference", "cpu", "xla-cpu"):
        run(BIN / "op_values", device, tmp_path / "in.npz", tmp_path / "out.npz")
        actual = np.load(tmp_path / "out.npz")
        assert set(actual) == {*close, *exact, *others}
        for name, expected in close.items():
            np.testing.assert_allclose(
                actual[name], expected, rtol=2e-6, atol=1e-37, err_msg=f"{name} on {device}"
            )
        for name, expected in exact.items():
            np.testing.assert_array_equal(
                actual[name], expected, f"{name} on {device}", strict=True
            )
        for name, expected in others.items():
            expected = np.nan_to_num(np.asarray(expected, "float64"), neginf=-9)
            assert_close(np.nan_to_num(actual[name], neginf=-9), expected, f"{name} on {device}")
