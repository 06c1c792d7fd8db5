"""A file means what it did to the Keras that wrote it, and what we write goes back into Keras."""

import inspect
import json
import warnings
import zipfile

import keras
import numpy as np
import pytest
from harness import assert_close, integers, normal
from keras import layers as L

import lockstep

ENDINGS = ["keras", "h5"]


def saved_as(model, path, version):
    """Between the versions, only the meaning of these models' configs has changed."""
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    entries["metadata.json"] = json.dumps({"keras_version": version})
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in entries.items():
            archive.writestr(name, contents)
    return path


def saved_again(model, path):
    with warnings.catch_warnings():
        warnings.simplefilter("error", lockstep.LockstepWarning)
        model.save(path)
        return lockstep.load_model(path)


@pytest.mark.parametrize("ending", ENDINGS)
def test_sequential_models_go_back_built(tmp_path, ending):
    inner = keras.Sequential([L.Dense(3, "tanh"), L.BatchNormalization()])
    model = keras.Sequential([L.TimeDistributed(keras.Sequential([L.Dense(2)])), L.GRU(4), inner])
    model.build((None, None, 5))
    lockstep.from_keras(model).save(tmp_path / f"m.{ending}")
    back = keras.saving.load_model(tmp_path / f"m.{ending}")
    assert isinstance(back, keras.Sequential)
    assert back.input_shape == (None, None, 5)
    np.testing.assert_equal(back.get_weights(), model.get_weights())


@pytest.mark.parametrize("version", ["3.16.0", "3.17.2", "3.15.0", "3.2.1"])
def test_the_training_of_a_call(tmp_path, version):
    inputs = keras.Input((3,))
    base = keras.Sequential([L.BatchNormalization(epsilon=1e-9)])
    always = L.BatchNormalization(epsilon=1e-9)
    model = keras.Model(inputs, [base(inputs, training=False), always(inputs, training=True)])
    model.compile(keras.optimizers.SGD(0.0), ["mse", "mse"])
    x = 3 + 2 * normal(8, 3)
    is_honoured, standard = version.startswith(("3.16", "3.17")), (x - x.mean(0)) / x.std(0)

    loaded = lockstep.load_model(saved_as(model, tmp_path / "m.keras", version))
    for copy in (loaded, *(saved_again(loaded, tmp_path / f"again.{end}") for end in ENDINGS)):
        assert_close(copy.predict(x, verbose=0)[1], standard if is_honoured else x)
        logs = copy.train_on_batch(x, [0 * x, 0 * x], return_dict=True)
        assert_close(logs[f"{base.name}_loss"], np.mean(x**2) if is_honoured else 1)
    back = keras.saving.load_model(tmp_path / "again.keras")
    assert_close(back.layers[1](x), x)
    stored = [
        layer._inbound_nodes[-1].arguments.kwargs.get("training") for layer in back.layers[1:]
    ]
    assert stored == ([False, True] if is_honoured else [None, None])


def words():
    return L.Embedding(6, 3, mask_zero=True, embeddings_initializer="he_normal")


def stacked():
    both = L.Bidirectional(L.GRU(2, return_sequences=True))
    rest = [L.TimeDistributed(L.Dense(2, "tanh")), L.LayerNormalization(), L.SimpleRNN(2)]
    return keras.Sequential([keras.Input((None,), dtype="int32"), words(), both, *rest])


def branched():
    ids = keras.Input((None,), dtype="int32")
    numbers = L.Masking()(keras.ops.cast(ids[:, :, None], "float32"))
    h = L.Add()([L.LSTM(3, return_sequences=True)(words()(ids)), L.Dense(3)(numbers)])
    h = L.Concatenate()([h, words()(ids)])
    return keras.Model(ids, L.GlobalAveragePooling1D()(L.MultiHeadAttention(1, 2)(h, h)))


def transformer():
    ids = keras.Input((None,), dtype="int32")
    h = words()(ids)
    h = L.Add()([h, L.MultiHeadAttention(2, 2)(h, h)])
    encoder = keras.Model(ids, L.GlobalAveragePooling1D()(h))
    outer = keras.Input((None,), dtype="int32")
    return keras.Model(outer, L.Dense(2)(encoder(outer)))


def attending():
    ids = keras.Input((None,), dtype="int32")
    h = L.RNN(L.SimpleRNNCell(3), return_sequences=True)(words()(ids))
    h = L.GroupQueryAttention(2, 2, 1)(h, h)
    return keras.Model(ids, L.GlobalAveragePooling1D()(h))


@pytest.mark.filterwarnings("ignore:Layer .* does not support masking")
@pytest.mark.parametrize("make", [stacked, branched, transformer, attending])
def test_masks_keep_their_meaning_here_and_back_in_keras(tmp_path, make):
    model, row = make(), 1 + integers(5, 2, 3)
    padded = np.pad(row, [(0, 0), (0, 4)])
    # Keras 3.16.0 loses the mask, and earlier versions pass over the padding.
    meanings = {"3.16.0": model(padded), "3.15.0": model(row)}
    assert np.abs(meanings["3.16.0"] - meanings["3.15.0"]).max() > 1e-3
    for version, expected in meanings.items():
        loaded = lockstep.load_model(saved_as(model, tmp_path / "m.keras", version))
        assert_close(loaded.predict(padded, verbose=0), expected, version)
        for path in (tmp_path / f"again.{ending}" for ending in ENDINGS):
            again = saved_again(loaded, path)
            assert_close(again.predict(padded, verbose=0), expected, (version, path))
            assert again._native.summary() == loaded._native.summary()
            assert_close(keras.saving.load_model(path)(padded), expected, (version, path))


def classes_in(module, base):
    found = (item for item in vars(module).values() if isinstance(item, type))
    return sorted({item for item in found if issubclass(item, base)}, key=lambda c: c.__name__)


# A value other than the default for each argument of the classes that we have.
OTHER_VALUES = json.loads("""{
  "from_logits": true, "label_smoothing": 0.125, "axis": 1, "ignore_class": 2, "delta": 2.0,
  "alpha": 0.5, "gamma": 1.5, "apply_class_balancing": true, "reduction": "sum", "k": 2,
  "threshold": 0.25, "thresholds": [0.25, 0.75], "top_k": 2, "class_id": 1, "curve": "PR",
  "summation_method": "minoring", "multi_label": true,
  "average": "macro", "beta": 2.0, "class_aggregation": "variance_weighted_average",
  "num_regressors": 2, "learning_rate": 0.5, "momentum": 0.5, "nesterov": true, "rho": 0.5,
  "weight_decay": 0.25, "clipnorm": 2.0, "use_ema": true, "ema_momentum": 0.5, "epsilon": 0.125,
  "ema_overwrite_frequency": 3, "gradient_accumulation_steps": 2, "beta_1": 0.5, "beta_2": 0.75,
  "amsgrad": true, "centered": true, "initial_accumulator_value": 0.5
}""")
LACKING = {
    "loss": "CTC CategoricalGeneralizedCrossEntropy Circle SparseCategoricalFocalCrossentropy",
    "optimizer": "Ftrl Muon ScheduleFreeAdamW",
}


def instances(classes):
    """Of each class that needs no argument: with its defaults, and with other values."""
    for kind in classes:
        parameters = inspect.signature(kind).parameters.values()
        if all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in parameters):
            yield kind()
            yield kind(
                **{p.name: OTHER_VALUES[p.name] for p in parameters if p.name in OTHER_VALUES}
            )


def options_of(item):
    config = item.get_config() | getattr(item, "_fn_kwargs", {})
    # One number and a list of one mean the same.
    return type(item), {key: np.ravel(config[key]).tolist() for key in config.keys() - {"name"}}


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_key_of_every_loss_and_optimizer_goes_back(tmp_path, ending):
    losses = [c for c in classes_in(keras.losses, keras.losses.Loss) if c is not keras.losses.Loss]
    optimizers = classes_in(keras.optimizers, keras.optimizers.Optimizer)
    model = keras.Sequential([keras.Input((2,)), L.Dense(2)])
    for key, classes in {"loss": losses, "optimizer": optimizers}.items():
        lacking = set()
        for item in instances(c for c in classes if c.__name__ != "Optimizer"):
            model.compile(**{"optimizer": "sgd", "loss": "mse", key: item})
            model.save(tmp_path / f"m.{ending}")
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                lockstep.load_model(tmp_path / f"m.{ending}").save(tmp_path / "back.keras")
            if caught:
                lacking.add(type(item).__name__)
            with zipfile.ZipFile(tmp_path / "back.keras") as archive:
                stored = json.loads(archive.read("config.json"))["compile_config"][key]
            assert options_of(keras.saving.deserialize_keras_object(stored)) == options_of(item)
        assert lacking == set(LACKING[key].split())


@pytest.mark.parametrize("source", ENDINGS)
def test_every_metric_goes_back_whether_or_not_it_runs_here(tmp_path, source):
    classes = classes_in(keras.metrics, keras.metrics.Metric)
    metrics = list(instances(c for c in classes if c is not keras.metrics.Metric))
    metrics += [keras.metrics.MeanIoU(3), keras.losses.Huber(0.5), keras.losses.MeanAbsoluteError()]
    model = keras.Sequential([keras.Input((2,)), L.Dense(2)])
    model.compile("sgd", "mse", metrics=metrics)
    model.save(tmp_path / f"m.{source}")
    with pytest.warns(lockstep.LockstepWarning) as caught:
        loaded = lockstep.load_model(tmp_path / f"m.{source}")
    assert all("unknown metric" in str(warning.message) for warning in caught)
    for ending in ENDINGS:
        loaded.save(tmp_path / f"back.{ending}")
        back = keras.saving.load_model(tmp_path / f"back.{ending}")
        stored = back._compile_config.config["metrics"]
        assert list(map(options_of, stored)) == list(map(options_of, metrics))


@pytest.mark.parametrize("ending", ENDINGS)
def test_metrics_in_any_spelling_go_back(tmp_path, ending):
    functions = [
        keras.metrics.mean_squared_error,
        keras.src.losses.losses.log_cosh,
        keras.losses.cosine_similarity,
    ]
    listed = ["MAE", "BCE", "kld", "Poisson", "logcosh", keras.metrics.Hinge(), *functions]
    model = lockstep.from_keras(keras.Sequential([keras.Input((2,)), L.Dense(3, "softmax")]))
    model.compile("sgd", "huber_loss", metrics=listed)
    model.save(tmp_path / f"m.{ending}")
    x, y = normal(6, 2), np.eye(3)[integers(3, 6)]
    expected = keras.saving.load_model(tmp_path / f"m.{ending}").evaluate(x, y, verbose=0)
    assert_close(model.evaluate(x, y, verbose=0), expected)


def test_slots_of_weights_that_were_frozen_after_training_do_not_cost_the_state(tmp_path):
    model = keras.Sequential([keras.Input((2,)), L.Dense(3), L.Dense(1)])
    model.compile("adam", "mse")
    model.train_on_batch(normal(4, 2), normal(4, 1))
    model.layers[0].trainable = False
    model.save(tmp_path / "m.keras")
    saved_again(lockstep.load_model(tmp_path / "m.keras"), tmp_path / "back.keras")
    state = keras.saving.load_model(tmp_path / "back.keras").optimizer.variables
    expected = model.optimizer.variables
    np.testing.assert_equal(
        [item.numpy() for item in state], [item.numpy() for item in expected[:2] + expected[-4:]]
    )
