"""`keras.ops` against Keras on JAX, but for the functions of `nn` and `image`."""

import os
import pickle
import subprocess
import sys

import keras
import numpy as np
import op_cases
import op_results
import pytest


def on_lockstep(group):
    """The results outside a step, and then those inside one if the group can be traced."""
    environment = os.environ | {
        "KERAS_BACKEND": "lockstep",
        "KERAS_ALLOW_UNOFFICIAL_BACKEND": "1",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [sys.executable, op_results.__file__, group, "results.pickle"]
    subprocess.run(command, env=environment, check=True)
    with open("results.pickle", "rb") as file:
        return pickle.load(file)


def is_close(ours, theirs):
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return False
    if "float" not in ours.dtype.name:
        return np.array_equal(ours, theirs)
    ours, theirs, rtol = np.float64(ours), np.float64(theirs), 3e-5 if ours.itemsize == 4 else 2e-2
    # Sums cancel, so an element is only as exact as a typical one beside it.
    sizes = np.abs(theirs[np.isfinite(theirs)])
    typical = np.median(sizes) if sizes.size else 0
    return np.allclose(ours, theirs, rtol, 1e-6 + rtol * typical, equal_nan=True)


def differences(ours, theirs):
    for results in (ours, theirs):
        yield from (f"{case}: {error}" for case, error in results.items() if isinstance(error, str))
    for call in sorted(ours.keys() & theirs.keys()):
        flat = (keras.tree.flatten_with_path(results[call]) for results in (ours, theirs))
        for (path, a), (_, b) in zip(*flat, strict=True):
            if not isinstance(a, str) and not is_close(a, b):
                yield f"{call} {path}: {a!r}, but on JAX {b!r}"


@pytest.mark.parametrize("group", op_cases.GROUPS)
def test_values_dtypes_and_gradients(group):
    expected = op_results.results_of(group, in_step=group != "untraceable")
    for results in on_lockstep(group):
        assert list(differences(results, expected)) == []
        assert results.keys() == expected.keys()


def test_dtypes_meet_as_on_jax():
    (ours,) = on_lockstep("dtypes")
    for call, expected in op_results.results_of("dtypes", in_step=False).items():
        assert expected, call
        assert {pair: ours[call].get(pair) for pair in expected} == expected, call


def test_wrong_arguments_raise_the_errors_of_jax():
    expected = op_results.results_of("refused", in_step=False)
    assert None not in expected.values()
    assert on_lockstep("refused") == [expected]


def test_every_function_has_a_case_or_is_known_to_be_missing():
    modules = {f"keras.src.ops.{name}" for name in "core einops linalg math numpy".split()}
    functions = {
        name for name, f in vars(keras.ops).items() if getattr(f, "__module__", None) in modules
    }
    cases = sum(op_cases.GROUPS.values(), [])
    assert len(functions) > 250
    assert functions - op_results.names_in(" ".join(cases)) == op_cases.MISSING
    assert len(op_cases.MISSING) < 0.03 * len(functions)
