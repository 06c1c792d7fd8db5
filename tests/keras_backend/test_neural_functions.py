"""`keras.ops.nn` and `keras.ops.image`, against Keras on JAX."""

import keras
import numpy as np
import pytest
from keras import ops
from neural_cases import ACTIVATIONS, IMAGE, KINKS, NN, PICTURES, WRONG
from second_keras import assert_same, on_lockstep, runs_on_lockstep

# It gives complex numbers.
MISSING = {"polar"}


def function_named(name):
    return getattr(ops.nn, name, None) or getattr(ops.image, name)


def compiled(function):
    if keras.backend.backend() != "jax":
        return function
    import jax

    return jax.jit(function)


def values_and_gradients(name, arrays, options):
    places = tuple(place for place, x in enumerate(arrays) if x.dtype == "float32")
    options = {
        key: ops.convert_to_tensor(x) if isinstance(x, np.ndarray) else x
        for key, x in options.items()
    }

    def values(*tensors):
        return keras.tree.flatten(function_named(name)(*tensors, **options))

    def total(*tensors):
        floats = [y for y in values(*tensors) if "float" in str(y.dtype)]
        weights = [np.cos(np.arange(y.size, dtype="float32")).reshape(y.shape) for y in floats]
        return sum(ops.sum(y * weight) for y, weight in zip(floats, weights, strict=True))

    def both(*tensors):
        results = values(*tensors)
        has_gradient = places and name != "ctc_decode" and "float" in str(results[0].dtype)
        return results + (list(ops.grad(total, places)(*tensors)) if has_gradient else [])

    return [np.asarray(y) for y in compiled(both)(*map(ops.convert_to_tensor, arrays))]


def names_of(cases):
    return [name for name, _, _ in cases]


@pytest.mark.parametrize("case", NN + IMAGE, ids=names_of(NN + IMAGE))
def test_values_dtypes_and_gradients(case):
    assert_same(on_lockstep(values_and_gradients, *case), values_and_gradients(*case), 3e-5)


def test_every_function_has_a_case():
    def functions(module):
        return {x for name, x in vars(module).items() if name[0] != "_" and name not in MISSING}

    tested = map(function_named, [*names_of(NN + IMAGE), "elastic_transform"])
    assert functions(ops.nn) | functions(ops.image) == set(tested)
    assert len(MISSING) < 0.03 * len(functions(ops.nn))


def activations_of(dtype):
    def apply(x):
        # JAX refuses integers in these.
        names = [n for n in ACTIVATIONS if dtype != "int32" or n not in ("glu", "silu")]
        return [function_named(name)(x) for name in names]

    return [np.asarray(y) for y in compiled(apply)(ops.cast(KINKS.clip(-4, 4), dtype))]


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("int32", 1e-5), ("float16", 4e-3), ("bfloat16", 3e-2)]
)
def test_activations_of_other_dtypes(dtype, tolerance):
    assert_same(on_lockstep(activations_of, dtype), activations_of(dtype), tolerance)


def refuse(name, arrays, options):
    with pytest.raises((ValueError, AssertionError)) as caught:
        function_named(name)(*map(ops.convert_to_tensor, arrays), **options)
    return str(caught.value).split()[:2]


@pytest.mark.parametrize("case", WRONG, ids=names_of(WRONG))
def test_wrong_arguments_are_refused_as_on_jax(case):
    assert on_lockstep(refuse, *case) == refuse(*case)


@runs_on_lockstep
def test_an_elastic_transform_moves_pixels_smoothly_and_in_two_directions():
    grid = np.stack(np.mgrid[:40, :40], -1).astype("float32")
    moved = np.asarray(ops.image.elastic_transform(grid, alpha=2.0, sigma=2.0, seed=1))
    shifts = (moved - grid)[5:-5, 5:-5]
    # Blurring leaves 1 / (2 sigma sqrt(pi)) of noise whose deviation is alpha times sigma.
    assert shifts.std() == pytest.approx(1 / np.sqrt(np.pi), rel=0.3)
    assert np.diff(shifts, axis=0).std() < 0.5 * shifts.std()
    assert abs(np.corrcoef(shifts.reshape(-1, 2).T)[0, 1]) < 0.6
    still = ops.image.elastic_transform(PICTURES, alpha=0.0, seed=1)
    np.testing.assert_array_equal(still, PICTURES)
