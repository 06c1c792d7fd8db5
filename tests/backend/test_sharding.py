"""Sharded state on several processes, on real Open MPI."""

import functools

import keras
import numpy as np
import pytest
from harness import (
    BIN,
    LOCAL_MPIRUN,
    assert_same_variables,
    lockstep,
    normal,
    run,
    save_data,
)
from keras import layers as L

SHARDINGS = ["none", "optimizer", "weights"]


@functools.cache
def results_of(*command):
    return [np.array(line.split(), float) for line in run(*command).stdout.splitlines()]


def assert_results_of_one_replica(*command):
    expected = results_of(BIN / "sharded_models", "reference", "none", 1)
    assert len(expected) > 40
    for ours, theirs in zip(results_of(*command), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * max(abs(theirs).max(), 0.01))


@pytest.mark.parametrize("shard", SHARDINGS)
@pytest.mark.parametrize(("ranks", "replicas"), [(1, 1), (3, 1), (4, 1), (2, 2)])
def test_random_models_on_ranks(shard, ranks, replicas):
    launch = [*LOCAL_MPIRUN, "-n", ranks]
    assert_results_of_one_replica(*launch, BIN / "sharded_models", "cpu", shard, replicas)


@pytest.mark.slow
@pytest.mark.parametrize("shard", SHARDINGS)
@pytest.mark.parametrize("replicas", [1, 3, 4])
def test_random_models_on_xla(shard, replicas):
    assert_results_of_one_replica(BIN / "sharded_models", "xla-cpu", shard, replicas)


def test_the_chief_alone_saves_what_all_hold(tmp_path):
    """The widest kernel travels in several pieces, and no size divides by 3."""
    layers = [L.Dense(1100, "tanh"), L.Dense(1001, "tanh"), L.Dense(10)]
    model = keras.Sequential([keras.Input((20,)), *layers])
    model.compile(keras.optimizers.SGD(0.01, 0.9, global_clipnorm=1.0), "mse")
    model.save("start.keras")
    x, y = normal(14, 20), normal(14, 10, seed=1)
    options = ["--data", save_data(tmp_path / "data.npz", x=x, y=y), "--batch-size", 7]
    options += ["--no-shuffle", "--verbose", 2, "--model-dir", "run"]
    job = [*LOCAL_MPIRUN, "-n", 3, BIN / "lockstep", "train", "start.keras", *options]
    best = ["--validation-data", "data.npz", "--save-best", "best.keras"]

    assert "sharding weights" in run(*job, *best, "--epochs", 1, "--shard", "weights").stdout
    model.fit(x, y, 7, 1, shuffle=False, verbose=0)
    assert_same_variables(keras.saving.load_model("best.keras"), model)

    assert "Resuming" in run(*job, *best, "--epochs", 2, "--shard", "optimizer").stdout
    lockstep("train", "start.keras", *options, *best, "--epochs", 3)
    run(*job, *best, "--epochs", 4, "--shard", "weights")
    model.fit(x, y, 7, 3, shuffle=False, verbose=0)
    assert_same_variables(keras.saving.load_model("run/model.keras"), model)
