"""`lockstep.fit` and `from_keras` keep what a live Keras model holds and its file does not."""

import keras
import numpy as np
import pytest
from harness import assert_close, assert_same_variables, normal
from keras import layers as L
from small_model import X, Y, classifier

import lockstep

IN_ORDER = dict(batch_size=11, shuffle=False, verbose=0)
pytestmark = pytest.mark.filterwarnings("error::lockstep.LockstepWarning")


def customized():
    keras.utils.set_random_seed(1)
    attention, norm = L.MultiHeadAttention(1, 2), L.LayerNormalization(beta_initializer="ones")
    last = L.Dense(3, kernel_regularizer="l1", bias_initializer="ones")
    inputs = keras.Input((4,))
    h = L.Bidirectional(L.GRU(2, return_sequences=True))(L.Reshape((2, 2))(inputs))
    model = keras.Model(inputs, last(L.Flatten()(norm(attention(h, h)))))
    gru = model.layers[2].backward_layer.cell
    gru.kernel.trainable = attention.key_dense.bias.trainable = False
    gru.recurrent_kernel.constraint = keras.constraints.MaxNorm(0.5)
    attention.value_dense.kernel.regularizer = keras.regularizers.L2(0.5)
    last.kernel.regularizer = None
    optimizer = keras.optimizers.SGD(0.05, momentum=0.5, weight_decay=2.0)
    optimizer.exclude_from_weight_decay([last.kernel], ["^be", "gamma"])
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def test_the_options_of_single_weights(tmp_path):
    live, expected = customized(), customized()
    copy = lockstep.from_keras(live)
    lockstep.fit(live, X, Y, epochs=2, **IN_ORDER)
    expected.fit(X, Y, epochs=2, **IN_ORDER)
    assert_same_variables(live, expected)

    copy.fit(X, Y, **IN_ORDER)
    for path in (tmp_path / "m.keras", tmp_path / "m.h5"):
        copy.save(path)
        back = keras.saving.load_model(path, compile=False)
        np.testing.assert_equal(back.get_weights(), copy.get_weights())
        loaded = lockstep.load_model(path)
        loaded.fit(X, Y, **IN_ORDER)
        keras.tree.map_structure(assert_close, loaded.get_weights(), expected.get_weights())


def test_compile_takes_the_exclusions_of_a_keras_optimizer(tmp_path):
    def optimizer(**exclusions):
        made = keras.optimizers.SGD(0.5, weight_decay=1.0)
        made.exclude_from_weight_decay(**exclusions)
        return made

    live = keras.Sequential([keras.Input((1,)), L.Dense(1, None, True, "ones", "ones")])
    live.save(tmp_path / "m.keras")
    copy, loaded = lockstep.from_keras(live), lockstep.load_model(tmp_path / "m.keras")
    with pytest.raises(TypeError, match="var_names"):
        loaded.compile(optimizer(var_list=live.weights), "mse")
    copy.compile(optimizer(var_list=live.weights[:1]), "mse")
    loaded.compile(optimizer(var_names=["bias"]), "mse")
    for model, expected in [(copy, [1, 0.5]), (loaded, [0.5, 1])]:
        model.train_on_batch([[1.0]], [[2.0]])
        assert [weight.item() for weight in model.get_weights()] == expected


def test_what_cannot_be_honoured_is_refused():
    live = classifier()
    live.layers[0].bias.constraint = lambda weight: weight
    with pytest.raises(lockstep.Error, match=r"bias.*is Python code"):
        lockstep.fit(live, X, Y)

    live = classifier()
    live.layers[0].trainable = False
    lockstep.fit(live, X, Y, verbose=0)
    live.layers[0].trainable = True
    with pytest.raises(lockstep.Error, match=r"built without the weight .*kernel"):
        lockstep.fit(live, X, Y)

    live = keras.Sequential([keras.Input((4,)), L.Dense(4), L.Dense(4)])
    live.layers[1]._tracker.unlock()
    live.layers[1]._trainable_variables[1] = live.layers[0].bias
    with pytest.raises(lockstep.Error, match="two layers share it"):
        lockstep.from_keras(live)


def test_a_layer_frozen_between_two_calls_keeps_its_slots():
    live, expected = classifier(), classifier()
    expected.set_weights(live.get_weights())
    lockstep.fit(live, X, Y, **IN_ORDER)
    expected.fit(X, Y, **IN_ORDER)
    live.layers[0].trainable = expected.layers[0].trainable = False
    state = expected.optimizer.variables
    expected.compile("adam", "sparse_categorical_crossentropy")
    expected.optimizer.build(expected.trainable_variables)
    expected.optimizer.set_weights([item.numpy() for item in state[:2] + state[6:]])
    lockstep.fit(live, X, Y, **IN_ORDER)
    expected.fit(X, Y, **IN_ORDER)
    kept = [*live.weights, *live.optimizer.variables[2:]]
    wanted = [*expected.weights, *state[2:6], *expected.optimizer.variables[2:]]
    for ours, theirs in zip(kept, wanted, strict=True):
        assert_close(ours.numpy(), theirs.numpy(), theirs.path)


def noisy():
    recurrent = L.LSTM(3, dropout=0.3, stateful=True, return_sequences=True)
    inputs = keras.Input((2, 2), batch_size=4)
    h = L.GaussianNoise(0.2, seed=5)(recurrent(inputs))
    h = L.Dropout(0.4)(L.MultiHeadAttention(1, 2, dropout=0.3)(h, h))
    model = keras.Model(inputs, L.Dense(1)(L.Flatten()(h)))
    model.compile("adam", "mse")
    return model


@pytest.mark.parametrize("seeder", [keras.utils, lockstep], ids=["keras", "lockstep"])
def test_random_and_recurrent_state_carries_on_from_call_to_call(seeder):
    def run(*epochs):
        keras.utils.set_random_seed(2)
        model = noisy()
        seeder.set_random_seed(2)
        for count in epochs:
            lockstep.fit(model, normal(8, 2, 2), normal(8, 1), 4, count, shuffle=False, verbose=0)
        return model

    whole, parts = run(3), run(1, 2)
    assert whole.layers[1].states[1].numpy().any()
    assert whole.layers[2].seed_generator.state.numpy()[1] > 0
    for ours, theirs in zip(parts.variables, whole.variables, strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), theirs.path)
    x = normal(4, 2, 2, seed=3)
    assert_close(lockstep.from_keras(whole).predict(x, verbose=0), whole(x))


@pytest.mark.parametrize("shuffle", [True, False])
def test_the_later_of_the_two_seeds_counts(shuffle):
    def run(*seedings):
        for seeder, seed in seedings:
            seeder.set_random_seed(seed)
        dense = L.Dense(3, "softmax", kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((4,)), L.Dropout(0.0 if shuffle else 0.5), dense])
        model.compile("sgd", "sparse_categorical_crossentropy")
        lockstep.fit(model, X, Y, 4, shuffle=shuffle, verbose=0)
        return model.get_weights()[0].tobytes()

    for first, second in [(lockstep, keras.utils), (keras.utils, lockstep)]:
        assert run((first, 1), (second, 7)) == run((first, 2), (second, 7))
        assert run((first, 1), (second, 7)) != run((first, 1), (second, 8))


def test_callbacks_read_and_change_the_outer_model():
    def run(model, fit):
        seen = []

        def after_batch(batch, logs):
            watcher.model.optimizer  # noqa: B018 - on JAX, this brings Keras's own fit up to date.
            seen.append([model.get_weights()[0], model.optimizer.iterations.numpy()])

        def after_epoch(epoch, logs):
            model.layers[1].bias.assign(model.layers[1].bias + np.float32([1, 0, 0]))
            model.optimizer.learning_rate = 0.3
            model.stop_training = epoch == 1

        watcher = keras.callbacks.LambdaCallback(None, after_epoch, on_train_batch_end=after_batch)
        watcher._async_safe = False
        fit(model, X, Y, epochs=5, callbacks=[watcher], **IN_ORDER)
        return seen, model.get_weights()

    live, expected = classifier("sgd"), classifier("sgd")
    expected.set_weights(live.get_weights())
    ours = run(live, lockstep.fit)
    assert len(ours[0]) == 4
    keras.tree.map_structure(assert_close, ours, run(expected, type(expected).fit))


def test_a_metric_of_several_values_is_in_the_history():
    live, y = classifier(), np.eye(3, dtype="float32")[Y]
    live.compile("sgd", "categorical_crossentropy", metrics=[keras.metrics.F1Score()])
    options = dict(epochs=2, validation_data=(X, y), validation_freq=2, **IN_ORDER)
    ours = lockstep.from_keras(live).fit(X, y, **options)
    expected = live.fit(X, y, **options).history
    assert ours.history.keys() == expected.keys()
    for name, values in expected.items():
        assert_close(ours.history[name], values, name)
    assert ours.epochs_of("val_f1_score") == [1]
    assert "loss=" in repr(ours)
