"""Python code of the user's is refused, also where it has the name of something built in."""

import json

import keras
import pytest
from harness import assert_close, normal, save_data
from harness import lockstep as program
from keras import layers as L

import lockstep

X, Y = normal(6, 3), normal(6, 2, seed=1)


def namesake(base, module):
    return type(base.__name__, (base,), {"__module__": module})


def function_named(name, module):
    def function(x, *others):
        return keras.ops.mean(x, -1) if others else 2 * x

    function.__name__, function.__module__ = name, module
    return function


def network(*layers):
    return keras.Sequential([keras.Input((3,)), *layers, L.Dense(2)])


@pytest.mark.parametrize("module", ["__main__", "project.parts", "keras_extras"])
def test_layers_and_their_functions(tmp_path, module):
    l2 = namesake(keras.regularizers.L2, module)
    model = network(
        namesake(L.Dense, module)(3, name="first"),
        L.Dense(3, function_named("tanh", module), name="second"),
        L.Dense(3, namesake(L.ReLU, module)(), name="third"),
        L.Dense(3, kernel_regularizer=l2(), name="fourth"),
        L.Dense(3, bias_constraint=namesake(keras.constraints.NonNeg, module)(), name="fifth"),
    )
    model.save(tmp_path / "m.keras")
    lines = program("summary", tmp_path / "m.keras", status=1).stderr.splitlines()[1:]
    named = {"first": "Dense", "second": "tanh", "third": "ReLU", "fourth": "L2", "fifth": "NonNeg"}
    for line, (layer, code) in zip(lines, named.items(), strict=True):
        assert f'layer "{layer}"' in line
        assert f'"{code}" is Python code' in line


class Shift(L.Layer):
    def __init__(self, amount, **options):
        super().__init__(**options)
        self.amount = amount

    def call(self, x):
        return x + self.amount

    def get_config(self):
        return {"amount": self.amount}


class Regressor(keras.Model):
    def call(self, x):
        return x


def test_the_refusal_names_the_layer_and_says_what_is_subclassed(tmp_path):
    inputs = keras.Input((3,))
    alone = Regressor()
    alone(X)
    cases = [
        (keras.Model(inputs, Shift(1, name="up")(inputs)), r'layer "up" \(Shift\)', '"up"'),
        (network(L.Dense(3), Shift(1, name="on")), r"layer number 2 \(Shift\)", '"on"'),
        (alone, "Regressor.* subclassed model", "subclassed model"),
        (network(Regressor(name="inner")), "inner.* subclassed model", "subclassed model"),
    ]
    for model, in_file, when_live in cases:
        model.save(tmp_path / "m.keras")
        with pytest.raises(lockstep.Error, match=in_file):
            lockstep.load_model(tmp_path / "m.keras")
        with pytest.raises(lockstep.Error, match=when_live):
            lockstep.from_keras(model)
    alone.save(tmp_path / "m.h5")
    with pytest.raises(lockstep.Error, match="subclassed model"):
        lockstep.load_model(tmp_path / "m.h5")


def own_settings():
    schedule = namesake(keras.optimizers.schedules.CosineDecay, "mine")
    return {
        "MeanSquaredError": {"loss": namesake(keras.losses.MeanSquaredError, "__main__")()},
        "huber": {"loss": function_named("huber", "mine")},
        "Adam": {"optimizer": namesake(keras.optimizers.Adam, "mine")()},
        "CosineDecay": {"optimizer": keras.optimizers.SGD(schedule(0.1, 5))},
    }


@pytest.mark.parametrize("name", own_settings())
def test_a_loss_or_an_optimizer_predicts_and_stays_but_does_not_train(tmp_path, name):
    # With this penalty there is something to minimize even without the loss.
    model = network(L.Dense(3, activity_regularizer="l2"))
    model.compile(**{"optimizer": "sgd", "loss": "mae"} | own_settings()[name])
    model.save(tmp_path / "m.keras")
    cause = f'"{name}" is Python code'
    with pytest.warns(lockstep.LockstepWarning, match=cause):
        lockstep.load_model(tmp_path / "m.keras").save(tmp_path / "again.keras")
        loaded = lockstep.load_model(tmp_path / "again.keras")
    assert_close(loaded.predict(X, verbose=0), model(X))
    with pytest.raises(lockstep.Error, match=cause):
        loaded.fit(X, Y, verbose=0)
    with pytest.warns(match=cause), pytest.raises(lockstep.Error, match=cause):
        lockstep.fit(model, X, Y, verbose=0)
    files = [tmp_path / "m.keras", "--data", save_data(tmp_path / "d.npz", x=X, y=Y)]
    files += ["--output", tmp_path / "out.keras"]
    assert cause in program("train", *files, status=1).stderr.splitlines()[-1]
    program("train", *files, "--loss", "mse", "--optimizer", "sgd")


def test_a_metric_is_not_logged_and_stays_in_the_file(tmp_path):
    error, recall = namesake(keras.metrics.MeanSquaredError, "mine"), function_named("recall", "m")
    model = network()
    model.compile("sgd", "mse", metrics=[error(name="own"), "mae"], weighted_metrics=[recall])
    model.save(tmp_path / "m.keras")
    data = ["--data", save_data(tmp_path / "d.npz", x=X, y=Y)]
    done = program("evaluate", tmp_path / "m.keras", *data, "--json")
    assert json.loads(done.stdout).keys() == {"loss", "mae"}
    assert '"MeanSquaredError" is Python code' in done.stderr

    objects = {"MeanSquaredError": error, "recall": recall}
    for ending in ("keras", "h5"):
        program("train", tmp_path / "m.keras", *data, "--output", tmp_path / f"out.{ending}")
    with pytest.warns(match="is Python code"):
        lockstep.from_keras(model).save(tmp_path / "live.keras")
    for name in ("out.keras", "out.h5", "live.keras"):
        settings = keras.saving.load_model(tmp_path / name, objects)._compile_config.config
        assert type(settings["metrics"][0]) is error
        assert settings["weighted_metrics"] == [recall]


def test_the_gelu_of_keras_ops_is_not_the_activation_of_that_name(tmp_path):
    model = keras.Sequential([keras.Input((3,)), L.Activation(keras.ops.gelu)])
    lockstep.from_keras(model).save(tmp_path / "m.keras")
    expected = keras.ops.gelu(X / 4 - 2.7)
    assert_close(lockstep.load_model(tmp_path / "m.keras").predict(X / 4 - 2.7), expected)


def test_older_files_give_a_function_by_its_name_alone():
    def compiled(key, name):
        function = {"module": "builtins", "class_name": "function", "config": name}
        settings = {"loss": "mse", key: function | {"registered_name": "function"}}
        lockstep.from_keras(network()).compile("sgd", **settings)

    for key, name in [("loss", "huber"), ("metrics", "poisson"), ("metrics", "binary_accuracy")]:
        compiled(key, name)
    for key, names in {"loss": "mse huber_loss", "metrics": "mape accuracy f1_score"}.items():
        for name in names.split():
            with pytest.raises(lockstep.Error, match=f'"{name}" is Python code'):
                compiled(key, name)
