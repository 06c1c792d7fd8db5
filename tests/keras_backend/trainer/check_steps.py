import gc
import traceback
import weakref

import keras
import numpy as np
import pytest
from keras import layers, ops
from small_models import RATE, X, Y, batches, by_hand, expect_trained_on, fit, line

import lockstep


class OwnStep(keras.Sequential):
    def train_step(self, data):
        x, y = data
        loss = ops.mean(ops.square(self(x, training=True) - y))
        self.optimizer.apply(lockstep.gradients(loss, self.weights), self.weights)
        return {"loss": loss}


@pytest.mark.parametrize("kind", [keras.Sequential, OwnStep])
@pytest.mark.parametrize(
    ("device", "replicas", "options"),
    [
        ("cpu", 1, {}),
        ("cpu", 3, {"steps_per_execution": 2}),
        ("xla-cpu", 2, {}),
        ("cpu", 3, {"run_eagerly": True}),
    ],
)
def test_the_result_is_that_of_plain_arithmetic(kind, device, replicas, options):
    lockstep.set_strategy(device, replicas=replicas)
    model = line(kind, **options)
    history = fit(model, validation_data=(X, Y))
    expect_trained_on(model, batches())
    kernel, loss = by_hand(batches())
    if kind is OwnStep:
        loss = np.mean((X[16:] @ by_hand(batches()[:2])[0] - Y[16:]) ** 2)
    after = np.mean((X @ kernel - Y) ** 2)
    assert history == {"loss": [pytest.approx(loss)], "val_loss": [pytest.approx(after, 1e-5)]}
    assert model.evaluate(X, Y, batch_size=5, verbose=0) == pytest.approx(after, 1e-5)
    np.testing.assert_allclose(model.predict(X, batch_size=5, verbose=0), X @ kernel, atol=1e-5)


def test_single_batches():
    model = line()
    assert model.train_on_batch(X, Y) == pytest.approx(by_hand([(X, Y)])[1])
    kernel = by_hand([(X, Y)])[0]
    assert model.test_on_batch(X, Y) == pytest.approx(np.mean((X @ kernel - Y) ** 2), 1e-5)
    np.testing.assert_allclose(model.predict_on_batch(X), X @ kernel, atol=1e-5)


def test_an_eager_step_sees_values():
    class Peeking(OwnStep):
        def train_step(self, data):
            seen.append(float(ops.sum(data[1])))
            return super().train_step(data)

    seen = []
    fit(line(Peeking, run_eagerly=True))
    np.testing.assert_allclose(seen, [y.sum() for _, y in batches()], rtol=1e-5)


def test_a_step_is_traced_once_a_shape_and_again_after_a_change():
    class Counted(keras.Sequential):
        def train_step(self, data):
            traced.append(len(data[0]))
            return super().train_step(data)

    traced, model = [], line(Counted)
    fit(model, epochs=2)
    model.optimizer.learning_rate = RATE / 2
    fit(model)
    assert traced == [8, 6]
    model.compile("sgd", "mae")
    error = np.abs(X[:8] @ model.get_weights()[0] - Y[:8]).mean()
    assert model.train_on_batch(X[:8], Y[:8]) == pytest.approx(error, 1e-5)
    before, model.layers[0].trainable = model.get_weights()[0], False
    with pytest.warns(UserWarning, match="any trainable weights"):
        fit(model)
    np.testing.assert_array_equal(model.get_weights()[0], before)


def test_a_model_that_its_first_step_builds_keeps_its_values_and_can_be_saved():
    class Shifted(layers.Layer):
        def build(self, shape):
            self.shift = self.add_weight(shape[1:], "zeros")
            self.shift.assign(ops.ones(shape[1:]))
            self.scale = ops.arange(shape[1], dtype="float32")

        def call(self, x):
            return x * self.scale + self.shift

    class Late(keras.Model):
        def __init__(self, **options):
            super().__init__(**options)
            self.inner = Shifted()

        def call(self, x):
            return self.inner(x)

    step = lockstep.function(layer := Shifted())
    np.testing.assert_allclose(step(X), X * [0, 1, 2] + 1, atol=1e-6)
    layer.shift.assign([2, 2, 2])
    np.testing.assert_allclose(step(X), X * [0, 1, 2] + 2, atol=1e-6)

    model = Late()
    model.compile(keras.optimizers.SGD(0.0), "mse")
    fit(model, X, X)
    model.inner.shift.assign([3, 4, 5])
    model.save("late.keras")
    loaded = keras.saving.load_model("late.keras", {"Late": Late})
    np.testing.assert_allclose(loaded.predict(X, verbose=0), X * [0, 1, 2] + [3, 4, 5], atol=1e-6)


def test_metrics_start_each_epoch_from_their_own_reset():
    class Smallest(keras.metrics.Metric):
        def __init__(self):
            super().__init__(name="smallest")
            self.value = self.add_variable((), "zeros")

        def update_state(self, y, _, sample_weight=None):
            self.value.assign(ops.minimum(self.value, ops.min(ops.abs(y))))

        def reset_state(self):
            self.value.assign(np.inf)

        def result(self):
            return self.value

    history = fit(line(metrics=[Smallest()]), epochs=2, validation_data=(X, Y * 100))
    assert history["smallest"] == [np.abs(Y).min()] * 2
    assert history["val_smallest"] == [np.abs(Y * 100).min()] * 2


@pytest.mark.parametrize("kind", [keras.Sequential, OwnStep])
def test_a_gradient_that_is_nan_changes_nothing(kind):
    root = layers.Lambda(lambda x: ops.sqrt(ops.abs(x)))
    model = kind([keras.Input((3,)), layers.Dense(1, use_bias=False), root])
    model.compile("adam", "mse")
    before = model.get_weights()[0]
    with pytest.raises(lockstep.Error, match='gradient of "kernel".* is NaN at step 1'):
        fit(model, X * 0, Y)
    np.testing.assert_array_equal(model.get_weights()[0], before)
    assert not any(variable.numpy().any() for variable in model.optimizer.variables[2:])


def test_a_label_out_of_range_is_an_error():
    model = keras.Sequential([keras.Input((3,)), layers.Dense(2, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    with pytest.raises(lockstep.Error, match="7.*at step 3"):
        fit(model, X, np.array([0] * 21 + [7]), batch_size=8)


def test_an_error_points_at_the_users_line():
    class Branching(keras.Sequential):
        def train_step(self, data):
            return {"loss": 1.0 if ops.sum(data[0]) > 0 else 2.0}

    with pytest.raises(lockstep.Error, match="no value while it is traced") as raised:
        fit(line(Branching))
    assert "if ops.sum(data[0]) > 0" in "".join(traceback.format_tb(raised.tb))


@pytest.mark.parametrize("half", ["bfloat16", "float16"])
def test_mixed_precision(half):
    keras.mixed_precision.set_global_policy(f"mixed_{half}")
    model = line()
    fit(model, epochs=4)
    assert model.predict(X, verbose=0).dtype.name == half
    assert model.weights[0].dtype == "float32"
    # Loss scaling passes over the first steps, whose gradients overflow.
    steps = int(model.optimizer.iterations.numpy())
    assert (steps < 12) == (half == "float16") and steps > 6
    kernel = by_hand((batches() * 4)[-steps:])[0]
    np.testing.assert_allclose(model.weights[0].numpy(), kernel, atol=0.03)


def test_data_parallel_gives_replicas():
    with keras.distribution.DataParallel(devices=["cpu:0", "cpu:1", "cpu:2"]).scope():
        model = line()
        fit(model)
    assert model._lockstep_engine.strategy.replicas() == 3
    expect_trained_on(model, batches())
    lockstep.set_strategy(replicas=2)
    assert keras.distribution.list_devices() == ["cpu:0", "cpu:1"]


@pytest.mark.parametrize("replicas", [1, 3])
def test_a_loop_of_your_own(replicas, capsys):
    lockstep.set_strategy(replicas=replicas)
    model, traced = line(), []

    @lockstep.function
    def step(batch, label):
        traced.append(label)
        loss = ops.mean(ops.square(model(batch["x"]) - batch["y"]))
        model.optimizer.apply(lockstep.gradients(loss, model.weights), model.weights)
        lockstep.print(label, len(batch["x"]))
        return {"loss": loss, "rows": (ops.cast(batch["x"], "bfloat16"), None)}

    results = [step({"x": x, "y": y}, label="rows") for x, y in batches()]
    expect_trained_on(model, batches())
    assert float(results[0]["loss"]) == pytest.approx(by_hand(batches()[:1])[1])
    assert results[2]["rows"][0].dtype == "bfloat16" and results[2]["rows"][1] is None
    assert traced == ["rows"] * 2
    assert capsys.readouterr().out.count("rows") == 3


def test_debug_nans_and_the_profile_name_the_layer():
    lockstep.set_strategy(debug_nans=True)
    model = keras.Sequential([keras.Input((3,)), layers.Lambda(ops.log, name="logarithm")])
    with pytest.raises(lockstep.Error, match="logarithm"):
        model.predict(X, verbose=0)
    lockstep.set_strategy(profile=True)
    fit(line())
    assert "dense" in lockstep.profile().report


@pytest.mark.parametrize("kind", [keras.Sequential, OwnStep])
def test_the_tuner_finds_a_rate_and_changes_nothing(kind):
    x = np.random.default_rng(1).normal(size=(512, 3))
    model = line(kind)
    advice = lockstep.tune(model, x, x[:, :1] * 5, batch_sizes=[64], trial_steps=20)
    # With inputs of unit variance, descent on a squared error diverges from a rate of 1 on.
    assert 0.02 < advice.learning_rate < 1
    # For such inputs and exact targets, the noise scale is one more than their width.
    assert advice.measurements["initial_noise_scale"] == pytest.approx(4, rel=0.3)
    fit(model)
    expect_trained_on(model, batches())


def test_a_trained_model_and_its_data_can_be_collected():
    def train():
        model, source = line(), (batch for batch in batches())
        model.step = lockstep.function(lambda x: model(x))
        fit(model, source, callbacks=[lockstep.callbacks.Resumable("run")], validation_data=(X, Y))
        model.predict(X, verbose=0), model.step(X), shared(model, X)
        return [weakref.ref(x) for x in (model, model.weights[0], model.optimizer, source)]

    shared = lockstep.function(lambda model, x: model(x))
    references = train()
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def test_a_slice_of_fixed_length_may_start_at_a_tensor():
    @lockstep.function
    def windows(x, at):
        return x[at : at + 2], x[at - 1 : 1 + at : 2, 0]

    rows, strided = windows(X, np.int32(2))
    np.testing.assert_array_equal(rows, X[2:4])
    np.testing.assert_array_equal(strided, X[1:3:2, 0])
    with pytest.raises(lockstep.Error, match="22"):
        windows(X, np.int32(21))


def test_shapes_are_found_for_code_that_assigns():
    mean, unknown = keras.metrics.Mean(), keras.KerasTensor((None, 2))
    assert keras.src.backend.compute_output_spec(mean, unknown, unknown).shape == ()
    assert mean.count.numpy() == 0


def test_tensors_keep_their_values_when_a_variable_trains():
    for is_assigned in (False, True):
        model, twos = line(), ops.convert_to_tensor(np.full((3, 1), 2, "float32"))
        kernel = model.weights[0]
        if is_assigned:
            kernel.assign(twos)
        before = twos if is_assigned else kernel.value
        fit(model)
        assert (before.numpy() == 1 + is_assigned).all()
        assert (kernel.numpy() != 1 + is_assigned).all()
