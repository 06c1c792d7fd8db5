"""`keras.random` against the distributions of SciPy."""

import keras
import numpy as np
import pytest
from keras import random
from scipy import stats
from second_keras import runs_on_lockstep

COUNT = 20_000
CONTINUOUS = [
    ("normal", (2, 3), stats.norm(2, 3)),
    ("truncated_normal", (2, 3), stats.truncnorm(-2, 2, 2, 3)),
    ("uniform", (-1, 4), stats.uniform(-1, 5)),
    ("gamma", (0.2,), stats.gamma(0.2)),
    ("gamma", (30.0,), stats.gamma(30)),
    ("beta", (0.5, 2.0), stats.beta(0.5, 2)),
]
DISCRETE = [
    ("randint", (-3, 4), stats.randint(-3, 4)),
    ("randint", (-(2**31), 2**30), stats.randint(-(2**31), 2**30)),
    ("binomial", (1, 0.3), stats.binom(1, 0.3)),
    ("binomial", (12, 0.8), stats.binom(12, 0.8)),
    ("binomial", (5000, 0.01), stats.binom(5000, 0.01)),
]
CASES = CONTINUOUS + DISCRETE


@pytest.mark.parametrize("place", range(len(CASES)), ids=[case[0] for case in CASES])
@runs_on_lockstep
def test_distributions(place):
    name, arguments, distribution = CASES[place]
    drawn = np.asarray(getattr(random, name)((COUNT,), *arguments, seed=5))
    assert drawn.dtype == ("int32" if name == "randint" else "float32")
    values, counts = np.unique(drawn.astype(float), return_counts=True)
    # Kolmogorov's bound, which a right sample passes 999 times in 1000.
    assert abs(counts.cumsum() / COUNT - distribution.cdf(values)).max() < 1.95 / COUNT**0.5
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 4 / COUNT**0.5
    assert distribution.support()[0] <= values[0] and values[-1] <= distribution.support()[1]


def test_every_function_has_a_case():
    tested = {case[0] for case in CASES} | {"categorical", "dropout", "shuffle", "SeedGenerator"}
    assert {name for name in vars(random) if name[0] != "_"} == tested


@runs_on_lockstep
def test_a_seed_repeats_and_a_generator_moves_on():
    def draw(seed):
        return random.normal((4,), seed=seed).numpy().tolist()

    generator = random.SeedGenerator(3)
    assert draw(3) == draw(3) == draw(generator)
    assert len({tuple(draw(seed)) for seed in (3, 4, generator, generator, None, None)}) == 6


@runs_on_lockstep
def test_parameters_may_be_arrays_and_at_their_limits():
    np.testing.assert_array_equal(random.binomial((3,), [9, 9, 0], [0, 1, 0.5], seed=1), [0, 9, 0])
    means = np.asarray(random.gamma((4000, 2), [1.0, 9.0], seed=1)).mean(0)
    np.testing.assert_allclose(means, [1, 9], 0.06)
    assert np.isfinite(random.beta((1000,), 0.001, 0.001, seed=1)).all()
    for dtype in ("float16", "bfloat16"):
        drawn = random.uniform((COUNT,), dtype=dtype, seed=1)
        assert drawn.dtype == dtype and 0.99 < float(drawn.max()) < 1


@runs_on_lockstep
def test_categorical():
    shares = np.array([[0.1, 0.6, 0.3], [0.5, 0, 0.5]])
    with np.errstate(divide="ignore"):
        drawn = np.asarray(random.categorical(np.log(shares) + 7, COUNT, seed=2))
    assert drawn.dtype == "int32" and 1 not in drawn[1]
    np.testing.assert_allclose([np.bincount(row) / COUNT for row in drawn], shares, atol=0.015)


@runs_on_lockstep
def test_dropout_keeps_the_mean_and_shares_its_noise():
    def drop(x):
        return random.dropout(x, 0.2, noise_shape=(None, 1), seed=2)

    ones = np.ones((COUNT, 2), "float32")
    kept = np.asarray(drop(ones))
    assert set(kept.flat) == {0, 1.25} and kept.mean() == pytest.approx(1, abs=0.015)
    np.testing.assert_array_equal(kept[:, 0], kept[:, 1])
    np.testing.assert_array_equal(keras.ops.grad(lambda x: drop(x).sum())(ones), kept)


@runs_on_lockstep
def test_shuffle_gives_every_order_alike():
    lines = np.asarray(random.shuffle(np.tile([[0], [1], [2]], COUNT), seed=2)).T
    orders, counts = np.unique(lines, axis=0, return_counts=True)
    np.testing.assert_array_equal(np.sort(orders), [[0, 1, 2]] * 6)
    np.testing.assert_allclose(counts / COUNT, 1 / 6, atol=0.01)
