"""Every loss, metric, optimizer and schedule trains as it does in Keras."""

import json

import keras
import numpy as np
import pytest
from harness import (
    PLACEMENTS,
    assert_close,
    assert_trains_like_keras,
    integers,
    lockstep,
    normal,
    save_data,
    train,
)
from keras import layers as L
from keras import losses, metrics, optimizers
from keras.optimizers import schedules

ROWS = 11
X = normal(ROWS, 5)
WEIGHTS = np.abs(normal(ROWS, seed=2))
TARGETS = {
    "real": normal(ROWS, 3, seed=1),
    "soft": np.random.default_rng(1).random((ROWS, 3), "float32"),
    "one_hot": np.eye(3, dtype="float32")[integers(3, ROWS)],
    "label": integers(3, ROWS),
    "label_column": integers(3, ROWS, 1),
    "binary": integers(2, ROWS),
    "tags": integers(2, ROWS, 3, seed=3),
    "signs": 2 * integers(2, ROWS, 3, seed=3) - 1,
}


def regression_rows():
    """Each row is a head of one model: its activation, targets, loss and metrics."""
    errors = ["mae", "mape", metrics.MeanSquaredError(), metrics.RootMeanSquaredError()]
    scores = [metrics.R2Score(), metrics.R2Score("variance_weighted_average", name="by_variance")]
    return [
        (None, "real", "mse", errors),
        (None, "real", losses.MeanSquaredError(reduction="sum"), scores),
        (None, "real", losses.MeanAbsoluteError(reduction="mean_with_sample_weight"), []),
        (None, "signs", losses.MeanAbsolutePercentageError(), []),
        (None, "soft", losses.MeanSquaredLogarithmicError(), ["msle"]),
        (None, "real", losses.Huber(), []),
        (None, "real", losses.LogCosh(), [metrics.LogCoshError()]),
        ("exponential", "soft", losses.Poisson(), ["poisson"]),
        (None, "real", losses.CosineSimilarity(), [metrics.CosineSimilarity()]),
        (None, "tags", losses.Hinge(), ["squared_hinge"]),
        (None, "signs", losses.SquaredHinge(), [metrics.Hinge()]),
        (None, "one_hot", losses.CategoricalHinge(), [metrics.CategoricalHinge()]),
    ]


def binary_rows():
    counts = [
        metrics.TruePositives(name="tp"),
        metrics.TrueNegatives(0.3, name="tn"),
        metrics.FalsePositives([0.6], name="fp"),
        metrics.FalseNegatives(name="fn"),
    ]
    rates = [
        metrics.Precision(name="all"),
        metrics.Precision(top_k=2, name="top"),
        metrics.Recall(0.4, class_id=1, name="second"),
        metrics.AUC(9, "PR", name="pr"),
        metrics.AUC(9, "PR", "minoring", name="least", label_weights=[1.0, 2.0, 0.5]),
        metrics.AUC(summation_method="majoring", name="most", thresholds=[0.7, 0.2, 0.45]),
        metrics.FBetaScore("weighted", 2.0, 0.4),
    ]
    balanced = losses.BinaryFocalCrossentropy(True, 0.3, 1.5, from_logits=True, label_smoothing=0.1)
    return [
        ("sigmoid", "binary", "binary_crossentropy", ["accuracy", "AUC", metrics.Accuracy("same")]),
        ("sigmoid", "soft", losses.BinaryCrossentropy(label_smoothing=0.2), []),
        (
            None,
            "binary",
            losses.BinaryCrossentropy(from_logits=True),
            [metrics.BinaryAccuracy(threshold=0.2), metrics.AUC(name="area", from_logits=True)],
        ),
        ("sigmoid", "tags", losses.BinaryFocalCrossentropy(), counts + rates),
        (None, "tags", balanced, []),
        ("sigmoid", "binary", losses.Dice(), [metrics.BinaryIoU([1], 0.4, "ones", "float32")]),
        ("sigmoid", "soft", losses.Tversky(0.3, 0.8, axis=(1,)), []),
    ]


def categorical_rows():
    scores = [metrics.F1Score("macro"), metrics.F1Score("micro", name="micro")]
    focal = losses.CategoricalFocalCrossentropy([0.2, 0.5, 0.9], 1.5, True, 0.1)
    # Without a float dtype, Keras cuts their sample weights to whole numbers.
    of_labels = [
        metrics.IoU(3, [0, 2], "some", "float32", sparse_y_pred=False),
        metrics.MeanIoU(3, "all", "float32", ignore_class=1, sparse_y_pred=False),
    ]
    of_one_hot = [
        metrics.OneHotIoU(3, [1, 2], "some", "float32"),
        metrics.OneHotMeanIoU(3, "all", "float32"),
    ]
    return [
        ("softmax", "one_hot", losses.categorical_crossentropy, ["acc", *scores]),
        (
            None,
            "one_hot",
            losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1),
            [metrics.CategoricalAccuracy(), metrics.TopKCategoricalAccuracy(2)],
        ),
        (
            "softmax",
            "label",
            losses.SparseCategoricalCrossentropy(),
            ["accuracy", metrics.SparseTopKCategoricalAccuracy(2)],
        ),
        (
            None,
            "label_column",
            losses.SparseCategoricalCrossentropy(from_logits=True),
            [metrics.SparseCategoricalAccuracy()],
        ),
        ("softmax", "label", losses.SparseCategoricalCrossentropy(label_smoothing=0.2), of_labels),
        (None, "label", losses.SparseCategoricalCrossentropy(True, 2, label_smoothing=0.3), []),
        (None, "label", losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=1), []),
        ("softmax", "one_hot", losses.CategoricalFocalCrossentropy(), of_one_hot),
        (None, "one_hot", focal, []),
        ("softmax", "soft", losses.KLDivergence(), ["kl_divergence"]),
    ]


FAMILIES = [regression_rows, binary_rows, categorical_rows]

OPTIMIZERS = {
    "SGD": lambda: optimizers.SGD(schedules.ExponentialDecay(0.1, 2.5, 0.5)),
    "SGD-momentum": lambda: optimizers.SGD(0.1, 0.9, weight_decay=0.1, clipvalue=0.05),
    "SGD-nesterov": lambda: optimizers.SGD(
        schedules.PolynomialDecay(0.1, 4, 0.01, 0.5, cycle=True), 0.9, nesterov=True, clipnorm=0.1
    ),
    "SGD-ema": lambda: optimizers.SGD(0.1, use_ema=True, ema_momentum=0.5, global_clipnorm=0.2),
    "RMSprop": lambda: optimizers.RMSprop(schedules.InverseTimeDecay(0.01, 3, 0.5, True)),
    "RMSprop-centered": lambda: optimizers.RMSprop(0.01, 0.8, 0.5, 1e-3, centered=True),
    "Adam": lambda: optimizers.Adam(0.01),
    "Adam-amsgrad": lambda: optimizers.Adam(
        schedules.CosineDecayRestarts(0.02, 3, 1.0, 0.5), 0.8, 0.5, 1e-3, amsgrad=True
    ),
    "AdamW": lambda: optimizers.AdamW(
        schedules.CosineDecay(0.001, 6, 0.1, warmup_target=0.03, warmup_steps=3), 0.2
    ),
    "AdamW-accumulation": lambda: optimizers.AdamW(
        schedules.CosineDecay(0.05, 10), gradient_accumulation_steps=2, use_ema=True
    ),
    "Adagrad": lambda: optimizers.Adagrad(
        0.1, 0.3, use_ema=True, ema_momentum=0.6, ema_overwrite_frequency=5
    ),
    "Adadelta": lambda: optimizers.Adadelta(schedules.PolynomialDecay(1.0, 8, 0.2), 0.8, 1e-3),
    "Adamax": lambda: optimizers.Adamax(schedules.CosineDecayRestarts(0.02, 1, 2.0, 0.8, 0.1)),
    "Nadam": lambda: optimizers.Nadam(0.01, gradient_accumulation_steps=3),
    "Lion": lambda: optimizers.Lion(schedules.PiecewiseConstantDecay([2, 7], [0.01, 0.003, 0.02])),
    "Lamb": lambda: optimizers.Lamb(0.02, weight_decay=0.1),
    "Adafactor": lambda: optimizers.Adafactor(0.4, -0.6, clip_threshold=0.8),
}


def small_model(units, activation=None):
    return keras.Sequential([keras.Input((5,)), L.Dense(6, "tanh"), L.Dense(units, activation)])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_losses_and_metrics(family, weighted, tmp_path):
    rows = {f"head{i:02}": row for i, row in enumerate(family())}
    x = keras.Input((5,))
    heads = {
        name: L.Dense(1 if targets == "binary" else 3, activation, name=name)(x)
        for name, (activation, targets, _, _) in rows.items()
    }
    model = keras.Model(x, heads)
    listed = {name: row[3] for name, row in rows.items()}
    model.compile(
        "sgd",
        {name: row[2] for name, row in rows.items()},
        **{"weighted_metrics" if weighted else "metrics": listed},
    )
    y = {name: TARGETS[row[1]] for name, row in rows.items()}
    weights = dict.fromkeys(rows, WEIGHTS) if weighted else None
    assert_trains_like_keras(tmp_path, model, X, y, weights, batch_size=7)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer(name, tmp_path):
    model = small_model(3)
    model.compile(OPTIMIZERS[name](), "mse")
    assert_trains_like_keras(tmp_path, model, X[:8], TARGETS["real"][:8], epochs=6)


def test_every_entry_of_a_catalog_has_a_row(tmp_path):
    rows = [row for family in FAMILIES for row in family()]
    made = [make() for make in OPTIMIZERS.values()]
    objects = {
        "loss": [row[2] for row in rows],
        "metrics": [metric for row in rows for metric in row[3]],
        "optimizer": made,
        "schedule": [optimizer._learning_rate for optimizer in made],
    }

    class Unknown(schedules.ExponentialDecay):
        pass

    model = small_model(3)
    model.compile(optimizers.SGD(Unknown(0.1, 1, 1.0)), "mse")
    model.save(tmp_path / "model.keras")
    for kind, tested in objects.items():
        # The program lists a catalog when it meets a name that is not in it.
        options = [] if kind == "schedule" else [f"--{kind}", "unknown"]
        files = [tmp_path / "model.keras", "--data", tmp_path / "none.npz"]
        errors = lockstep("train", *files, *options, status=2 if options else 1).stderr
        catalog = errors.split("the known ones are ")[-1].splitlines()[0].split(", ")
        assert set(catalog) - {type(item).__name__ for item in tested} == set(), kind


def test_metrics_outside_fit(tmp_path):
    """These have several values, or cannot be traced by JAX."""
    model = small_model(3, "sigmoid")
    listed = [
        metrics.F1Score(),
        metrics.R2Score(None),
        metrics.Precision([0.3, 0.5, 0.6], name="precision"),
        metrics.R2Score(num_regressors=2, name="adjusted"),
        metrics.AUC(name="auc", multi_label=True, num_labels=3),
        metrics.AUC(9, "PR", name="pr", multi_label=True, label_weights=[1.0, 2.0, 0.5]),
    ]
    model.compile("sgd", "mse", metrics=listed)
    model.save(tmp_path / "model.keras")
    data = save_data(tmp_path / "data.npz", x=X, y=TARGETS["tags"])
    expected = {metric.name: metric(TARGETS["tags"], model(X)) for metric in listed}
    for placement in PLACEMENTS:
        options = ["--data", data, "--json", "--batch-size", 4, *placement]
        result = json.loads(lockstep("evaluate", tmp_path / "model.keras", *options).stdout)
        for name, value in expected.items():
            assert_close(result[name], value, (name, placement))


def test_a_loss_as_a_metric_is_saved_so_that_keras_can_use_it(tmp_path):
    small_model(3).save(tmp_path / "start.keras")
    data = save_data(tmp_path / "data.npz", x=X, y=TARGETS["real"])
    options = ["--loss", "mse", "--metrics", "huber,log_cosh,kld", "--learning-rate", 0]
    result, trained = train(tmp_path, tmp_path / "start.keras", data, *options)
    model = keras.saving.load_model(trained)
    for name, value in model.evaluate(X, TARGETS["real"], return_dict=True, verbose=0).items():
        assert_close(result["history"][name], [value], name)


def test_every_initializer_and_regularizer_of_keras(tmp_path):
    kinds = {
        kind
        for kind in vars(keras.initializers).values()
        if isinstance(kind, type) and kind.__name__ not in ("Initializer", "STFT")
    }
    penalties = [
        keras.regularizers.L1L2(0.02, 0.03),
        keras.regularizers.OrthogonalRegularizer(0.5),
        keras.regularizers.OrthogonalRegularizer(0.3, "columns"),
    ]
    x = keras.Input((5,))
    layers = [L.Dense(3, kernel_initializer=kind()) for kind in sorted(kinds, key=str)]
    layers += [L.Dense(3, kernel_regularizer=penalty) for penalty in penalties]
    model = keras.Model(x, {layer.name: layer(x) for layer in layers})
    model.compile("sgd", {layer.name: "mse" for layer in layers})
    y = {layer.name: TARGETS["real"] for layer in layers}
    assert_trains_like_keras(tmp_path, model, X, y, batch_size=ROWS)


def test_several_outputs(tmp_path):
    x = keras.Input((5,))
    hidden = L.Dense(4, "tanh")(x)
    model = keras.Model(x, {"a": L.Dense(3, name="a")(hidden), "b": L.Dense(3, name="b")(hidden)})
    model.compile(
        "sgd",
        {"a": "mse", "b": losses.SparseCategoricalCrossentropy(from_logits=True)},
        loss_weights={"a": 0.5, "b": 2.0},
        metrics={"a": ["mae"], "b": ["accuracy"]},
        weighted_metrics={"a": ["mae"], "b": []},
    )
    y = {"a": TARGETS["real"], "b": TARGETS["label"]}
    assert_trains_like_keras(tmp_path, model, X, y, dict.fromkeys(y, WEIGHTS))
