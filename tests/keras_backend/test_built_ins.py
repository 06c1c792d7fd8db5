"""Every built-in layer, optimizer, loss and metric trains, and as it does on JAX."""

import contextlib
import functools
import inspect
from unittest import mock

import keras
import numpy as np
import pytest
from keras import layers, losses, metrics, ops, optimizers
from layer_cases import BEYOND_JAX_FIT, DETERMINISTIC, EAGER, RANDOM
from second_keras import assert_same, on_lockstep, runs_on_lockstep

ROWS = 8

#: What runs on JAX without TensorFlow, but not on Lockstep.
MISSING = {layers: {"FlaxLayer", "JaxLayer"}, optimizers: set(), losses: set(), metrics: set()}
NOT_ON_JAX_ALONE = """HashedCrossing Hashing IntegerLookup StringLookup TFSMLayer TextVectorization
TorchModuleWrapper""".split()
BASES = "InputLayer Layer Loss Metric Optimizer Wrapper".split()


def uniform(*shape):
    return np.random.default_rng(shape).uniform(0.05, 0.95, shape).astype("float32")


@contextlib.contextmanager
def equal_initializers():
    """The two back ends draw different numbers."""

    def draw(shape, *_, dtype=None, **__):
        return ops.convert_to_tensor(uniform(*shape) - 0.5, dtype)

    names = ("uniform", "normal", "truncated_normal")
    with mock.patch.multiple("keras.src.backend.random", **dict.fromkeys(names, draw)):
        yield


def fitted(model, x, y, **options):
    """The logs and the weights after two steps."""
    model.compile(**{"optimizer": optimizers.SGD(0.01), "loss": "mse"} | options)
    logs = model.fit(x, y, batch_size=ROWS // 2, shuffle=False, verbose=0).history
    return {name: np.array(value, "float32") for name, value in logs.items()}, model.get_weights()


def assert_same_fit(function, *arguments):
    (our_logs, ours), (logs, theirs) = on_lockstep(function, *arguments), function(*arguments)
    assert np.isfinite(logs["loss"]).all()
    assert_same([our_logs["loss"], *ours], [logs["loss"], *theirs], 2e-5)


class Around(keras.Model):
    """A weight before the layer shows the gradient that goes through it."""

    def __init__(self, case):
        super().__init__()
        self.layer, self.apply = case.make(), case.apply
        self.gain = self.add_weight(shape=case.shape, initializer="ones")

    def call(self, x, training=False):
        total = ops.mean(ops.reshape(x * self.gain, (x.shape[0], -1)), 1)
        for y in keras.tree.flatten(self.apply(self.layer, x * self.gain)):
            rows = ops.reshape(ops.cast(y, "float32"), (x.shape[0], -1))
            total = total + ops.matmul(rows, uniform(rows.shape[1]) - 0.5)
        return total


def fit_layer(place):
    case = DETERMINISTIC[place]
    with equal_initializers():
        return fitted(Around(case), uniform(ROWS, *case.shape), uniform(ROWS))


@pytest.mark.parametrize("place", range(len(DETERMINISTIC)), ids=[c.name for c in DETERMINISTIC])
def test_layers(place):
    assert_same_fit(fit_layer, place)


@pytest.mark.parametrize("place", range(len(RANDOM)), ids=[case.name for case in RANDOM])
@runs_on_lockstep
def test_random_layers(place):
    model, x = Around(RANDOM[place]), uniform(ROWS, *RANDOM[place].shape)
    logs, _ = fitted(model, x, uniform(ROWS))
    assert not model.run_eagerly
    assert np.isfinite(logs["loss"]).all() and (model.gain.numpy() != 1).any()
    first, second = (np.asarray(model(x, training=True)) for _ in range(2))
    assert (first != second).any()


@runs_on_lockstep
def test_a_layer_that_reads_tensors_trains_without_jit_compile():
    model, x = Around(EAGER), uniform(ROWS, *EAGER.shape)
    with pytest.raises(RuntimeError, match="no value while it is traced"):
        fitted(model, x, uniform(ROWS))
    with pytest.warns(UserWarning, match="runs eagerly"):
        logs, _ = fitted(model, x, uniform(ROWS), jit_compile=False)
    assert np.isfinite(logs["loss"]).all() and (model.gain.numpy() != 1).any()


def after_two_batches(place, is_fitted):
    case = BEYOND_JAX_FIT[place]
    x, y = uniform(ROWS, *case.shape), uniform(ROWS)
    with equal_initializers():
        model = Around(case)
        if is_fitted:
            loss = fitted(model, x, y, optimizer=optimizers.SGD(0.0))[0]["loss"][0]
        else:
            outputs = np.concatenate([model(half, training=True) for half in np.split(x, 2)])
            loss = np.mean((outputs - y) ** 2)
    return [loss, *model.get_weights()]


@pytest.mark.parametrize(
    "place", range(len(BEYOND_JAX_FIT)), ids=[case.name for case in BEYOND_JAX_FIT]
)
def test_fit_gives_what_calls_give_on_jax(place):
    assert_same(on_lockstep(after_two_batches, place, True), after_two_batches(place, False), 2e-5)


def fit_dense(y, outputs=(3,), activation=None, **options):
    with equal_initializers():
        stack = [layers.Dense(4, name="first"), layers.Dense(3, activation, name="second")]
        model = keras.Sequential([keras.Input((*outputs[:-1], 5)), *stack], name="model")
    return fitted(model, 4 * uniform(ROWS, *outputs[:-1], 5) - 2, y, **options)


def two_optimizers():
    return optimizers.MultiOptimizer(
        optimizers.OptimizerMap(optimizers.SGD(0.1), {".*first.*": optimizers.Adam(0.1)})
    )


PLAIN_OPTIMIZERS = """Adadelta Adafactor Adagrad Adam AdamW Adamax Ftrl Lamb Lion Muon Nadam RMSprop
SGD ScheduleFreeAdamW""".split()
OPTIMIZERS = {
    **{name: functools.partial(getattr(optimizers, name), 0.05) for name in PLAIN_OPTIMIZERS},
    "LossScaleOptimizer": lambda: optimizers.LossScaleOptimizer(optimizers.Adam(0.05)),
    "MultiOptimizer": two_optimizers,
    "clipped": lambda: optimizers.Adam(0.05, amsgrad=True, global_clipnorm=0.1, use_ema=True),
    "accumulated": lambda: optimizers.SGD(0.05, 0.9, True, gradient_accumulation_steps=2),
}


def fit_optimizer(name):
    return fit_dense(uniform(ROWS, 3), optimizer=OPTIMIZERS[name]())


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers(name):
    assert_same_fit(fit_optimizer, name)


LABELS = np.array([0, 2, 1, 1, 2, 0, 0, 2])
ONE_HOT = np.eye(3, dtype="float32")[LABELS]
LOSSES = {
    name: arguments
    for names, arguments in {
        """BinaryCrossentropy BinaryFocalCrossentropy CategoricalHinge CosineSimilarity Dice Hinge
        Huber LogCosh MeanAbsoluteError MeanSquaredError MeanSquaredLogarithmicError Poisson
        SquaredHinge Tversky""": (ONE_HOT, (3,), "sigmoid"),
        "CategoricalCrossentropy CategoricalFocalCrossentropy KLDivergence": (
            ONE_HOT,
            (3,),
            "softmax",
        ),
        """CategoricalGeneralizedCrossEntropy Circle SparseCategoricalCrossentropy
        SparseCategoricalFocalCrossentropy""": (LABELS, (3,), "softmax"),
        "MeanAbsolutePercentageError": (ONE_HOT + 20,),
        "CTC": (np.stack([LABELS % 2 + 1, LABELS], 1), (5, 3)),
    }.items()
    for name in names.split()
}


def fit_loss(name):
    return fit_dense(*LOSSES[name], loss=getattr(losses, name)())


@pytest.mark.parametrize("name", LOSSES)
def test_losses(name):
    assert_same_fit(fit_loss, name)


SPARSE_METRICS = {
    "SparseCategoricalAccuracy": {},
    "SparseCategoricalCrossentropy": {},
    "SparseTopKCategoricalAccuracy": {"k": 2},
    "IoU": {"num_classes": 3, "target_class_ids": [0, 2], "sparse_y_pred": False},
    "MeanIoU": {"num_classes": 3, "sparse_y_pred": False},
}
PLAIN_METRICS = """AUC Accuracy BinaryAccuracy BinaryCrossentropy BinaryIoU CategoricalAccuracy
CategoricalCrossentropy CategoricalHinge ConcordanceCorrelation CosineSimilarity F1Score FBetaScore
FalseNegatives FalsePositives Hinge KLDivergence LogCoshError MeanAbsoluteError
MeanAbsolutePercentageError MeanSquaredError MeanSquaredLogarithmicError PearsonCorrelation Poisson
Precision R2Score Recall RootMeanSquaredError SquaredHinge TrueNegatives TruePositives""".split()
DENSE_METRICS = {name: {} for name in PLAIN_METRICS} | {
    "MeanMetricWrapper": {"fn": losses.huber},
    "OneHotIoU": {"num_classes": 3, "target_class_ids": [1]},
    "OneHotMeanIoU": {"num_classes": 3},
    "PrecisionAtRecall": {"recall": 0.5},
    "RecallAtPrecision": {"precision": 0.3},
    "SensitivityAtSpecificity": {"specificity": 0.5},
    "SpecificityAtSensitivity": {"sensitivity": 0.5},
    "TopKCategoricalAccuracy": {"k": 2},
    "Mean": {},
    "Sum": {},
}


def make_metric(name, options):
    class OfPredictions(getattr(metrics, name)):
        def update_state(self, y_true, y_pred, sample_weight=None):
            super().update_state(y_pred[:, 0], sample_weight)

    kind = OfPredictions if name in ("Mean", "Sum") else getattr(metrics, name)
    return kind(name=name, **options)


def fit_metrics(is_sparse):
    chosen = SPARSE_METRICS if is_sparse else DENSE_METRICS
    y, kind = (LABELS, "sparse_categorical") if is_sparse else (ONE_HOT, "categorical")
    made = [make_metric(*item) for item in chosen.items()]
    return fit_dense(y, (3,), "softmax", loss=f"{kind}_crossentropy", metrics=made)[0]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_metrics(is_sparse):
    ours, theirs = on_lockstep(fit_metrics, is_sparse), fit_metrics(is_sparse)
    for name in SPARSE_METRICS if is_sparse else DENSE_METRICS:
        np.testing.assert_allclose(ours[name], theirs[name], 2e-5, 2e-6, err_msg=name)


@pytest.mark.parametrize(
    ("module", "base", "names"),
    [
        (
            layers,
            keras.Layer,
            [case.name for case in [*DETERMINISTIC, *BEYOND_JAX_FIT, *RANDOM, EAGER]],
        ),
        (optimizers, keras.Optimizer, OPTIMIZERS),
        (losses, keras.Loss, LOSSES),
        (metrics, keras.Metric, SPARSE_METRICS | DENSE_METRICS),
    ],
    ids=["layers", "optimizers", "losses", "metrics"],
)
def test_each_has_a_case_or_is_listed_as_missing(module, base, names):
    classes = {x for x in vars(module).values() if inspect.isclass(x) and issubclass(x, base)}
    wanted = {x for x in classes if x.__name__ not in BASES + NOT_ON_JAX_ALONE}
    untested = wanted - {getattr(module, name, None) for name in names}
    assert {x.__name__ for x in untested} == MISSING[module]
    assert len(untested) < 0.03 * len(wanted)
