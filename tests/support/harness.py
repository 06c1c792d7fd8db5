"""Runs the built programs, and holds them to real Keras."""

import json
import os
import subprocess
from pathlib import Path

import keras
import numpy as np

ROOT = Path(__file__).parents[2]
BIN = ROOT / "build" / "bin"

# Every comparison with Keras runs with each of these.
PLACEMENTS = [[], ["--replicas", 3], ["--device", "xla-cpu"]]


MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1"]
# Shared memory and loopback only.
LOCAL_MPIRUN = [*MPIRUN, "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
PRIVATE_MOUNTS = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
ONLY_LOOPBACK = [*PRIVATE_MOUNTS, "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def run(*command, status=0, timeout=900, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def without_libraries(*names):
    """The start of a command, for which these libraries of the system cannot be loaded."""
    known = run("/sbin/ldconfig", "--print-cache").stdout.splitlines()
    paths = [line.split()[-1] for line in known if line.split()[0] in names]
    mounts = "".join(f"mount --bind /dev/null {path} && " for path in paths)
    return [*PRIVATE_MOUNTS, "sh", "-c", mounts + 'exec "$@"', "sh"]


def lockstep(*arguments, **options):
    return run(BIN / "lockstep", *arguments, **options)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def integers(limit, *shape, seed=0):
    return np.random.default_rng(seed).integers(0, limit, shape).astype("int32")


def assert_close(actual, expected, what=""):
    """Within 1e-4 of the largest expected value."""
    actual, expected = np.asarray(actual, "float64"), np.asarray(expected, "float64")
    assert actual.shape == expected.shape, what
    scale = max(np.abs(expected).max(initial=0), 1e-3)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * scale, err_msg=str(what))


def save_data(path, **roles):
    """Writes x, y and sample_weight, each an array, a dict of arrays or None."""
    arrays = {}
    for role, value in roles.items():
        if isinstance(value, dict):
            arrays |= {f"{role}/{name}": array for name, array in value.items()}
        elif value is not None:
            arrays[role] = value
    np.savez(path, **arrays)
    return path


def train(folder, model, data, *options):
    """Trains in file order, and returns the history file and the path of the trained model."""
    output, history = folder / "trained.keras", folder / "history.json"
    files = ["--data", data, "--output", output, "--history", history]
    done = lockstep("train", model, *files, "--no-shuffle", "--verbose", 0, *options)
    assert "warning" not in done.stderr, done.stderr
    return json.loads(history.read_text()), output


def assert_same_variables(actual, expected, what=""):
    """The weights and the optimizer's state of two Keras models."""
    pairs = zip(
        actual.weights + actual.optimizer.variables,
        expected.weights + expected.optimizer.variables,
        strict=True,
    )
    for ours, theirs in pairs:
        assert_close(ours.numpy(), theirs.numpy(), (theirs.path, what))


def assert_trains_like_keras(folder, model, x, y, sample_weight=None, batch_size=4, epochs=2):
    """Trains one file on the same batches here and in Keras, which then loads our result."""
    model.save(folder / "start.keras")
    data = save_data(folder / "data.npz", x=x, y=y, sample_weight=sample_weight)
    expected = model.fit(
        x, y, batch_size, epochs, sample_weight=sample_weight, shuffle=False, verbose=0
    ).history
    for placement in PLACEMENTS:
        options = ["--batch-size", batch_size, "--epochs", epochs, *placement]
        result, trained = train(folder, folder / "start.keras", data, *options)
        assert result["history"].keys() == expected.keys()
        for name, values in expected.items():
            assert_close(result["history"][name], values, (name, placement))
        assert_same_variables(keras.saving.load_model(trained), model, placement)
