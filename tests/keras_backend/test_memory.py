"""Long attention, large vocabularies and remat take little memory, and give Keras's numbers."""

import contextlib
import re

import keras
import numpy as np
import pytest
from keras import layers, losses, optimizers
from second_keras import assert_same, on_lockstep, runs_on_lockstep
from test_keras_hub import hub, seeded

# Keras warns of a mask that its own GroupQueryAttention has already used.
pytestmark = pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")

ATTENTIONS = {
    "causal": lambda x: layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True),
    "window": lambda x: layers.MultiHeadAttention(2, 8, sliding_window=20)(x, x),
    "grouped": lambda x: layers.GroupQueryAttention(8, 4, 2)(x, x, use_causal_mask=True),
    # Keras writes these out in plain ops. The rate is too small to drop a weight.
    "dropout": lambda x: layers.MultiHeadAttention(2, 8, dropout=1e-9)(x, x, use_causal_mask=True),
    "grouped dropout": lambda x: layers.GroupQueryAttention(8, 4, 2, dropout=1e-9)(x, x),
}


def language_model(block, classes=7):
    ids = keras.Input((None,), dtype="int32")
    x = block(layers.Embedding(7, 16, mask_zero=True)(ids))
    model = keras.Model(ids, layers.Dense(classes)(x))
    loss = losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizers.SGD(1.0), loss, metrics=["accuracy"])
    return model


def padded_ids(length):
    ids = np.random.default_rng(0).integers(1, 7, (2, length), "int32")
    ids[0, length // 3 :] = 0
    return ids


def after_a_step(model, length):
    seeded(model.trainable_weights, 0.3)
    loss, _ = model.train_on_batch(padded_ids(length), padded_ids(length)[::-1])
    return [np.float32(loss), *(w.numpy() for w in model.trainable_weights)]


def planned_mib(model, x, y):
    report = model.explain(x, y)
    return float(re.search(r"([\d.]+) MiB of working memory\n", report)[1])


def attention_step(name):
    return after_a_step(language_model(ATTENTIONS[name]), 150)


@pytest.mark.parametrize("name", ["window", "grouped", "dropout"])
def test_attention_over_several_tiles_trains_as_on_jax(name):
    assert_same(on_lockstep(attention_step, name), attention_step(name), 2e-5)


@pytest.mark.parametrize("name", ATTENTIONS)
@runs_on_lockstep
def test_attention_stores_nothing_for_each_pair_of_tokens(name):
    ids = padded_ids(8192)
    assert planned_mib(language_model(ATTENTIONS[name]), ids, ids) < 8192**2 / 2**20


@pytest.mark.parametrize("kind", ["gpt2", "llama", "distilbert"])
@runs_on_lockstep
def test_nor_do_the_models_of_keras_hub(kind):
    models, length = hub().models, 8192
    sizes = {"vocabulary_size": 7, "num_layers": 1, "hidden_dim": 16, "intermediate_dim": 16}
    if kind == "llama":
        model = models.Llama3Backbone(num_query_heads=4, num_key_value_heads=2, **sizes)
    else:
        backbone = models.GPT2Backbone if kind == "gpt2" else models.DistilBertBackbone
        model = backbone(num_heads=2, max_sequence_length=length, **sizes)
    model.compile("sgd", "mse")
    ids = padded_ids(length)
    x, y = {"token_ids": ids, "padding_mask": ids > 0}, np.zeros((2, length, 16), "float32")
    assert planned_mib(model, x, y) < length**2 / 2**20


def vocabulary_step():
    return after_a_step(language_model(lambda x: x, classes=4096), 515)


def test_a_large_vocabulary_trains_as_on_jax():
    assert_same(on_lockstep(vocabulary_step), vocabulary_step(), 2e-5)


@runs_on_lockstep
def test_a_large_vocabulary_never_has_all_its_logits():
    ids = padded_ids(4096)
    logits_mib = ids.size * 8192 * 4 / 2**20
    assert planned_mib(language_model(lambda x: x, classes=8192), ids, ids) < logits_mib / 4


class Block(layers.Layer):
    def __init__(self, **options):
        super().__init__(**options)
        self.attention = layers.MultiHeadAttention(2, 8)
        self.wide, self.narrow = layers.Dense(128, "gelu"), layers.Dense(16)
        self.norm = layers.LayerNormalization()
        self.supports_masking = True

    def call(self, x):
        attended = self.attention(x, x, use_causal_mask=True)
        return self.norm(x + 0.1 * self.narrow(self.wide(attended)))


@pytest.mark.parametrize("mode", ["full", "list_of_layers"])
@runs_on_lockstep
def test_a_remat_scope_lowers_the_peak_and_changes_no_result(mode):
    names = [f"block{i}" for i in range(6)]

    def stack(x):
        for name in names:
            x = Block(name=name)(x)
        return x

    def model_in(scope):
        with scope:
            return language_model(stack)

    plain = model_in(contextlib.nullcontext())
    forgetful = model_in(keras.RematScope(mode, layer_names=names))
    ids = padded_ids(2048)
    assert planned_mib(forgetful, ids, ids) < 0.5 * planned_mib(plain, ids, ids)
    assert "Remat: it saves" in forgetful.explain(ids, ids)
    assert re.search(r"MiB  \S*block5", plain.explain(ids, ids))
    assert_same(after_a_step(forgetful, 9), after_a_step(plain, 9), 2e-5)
