"""KerasHub's models give the logits, training steps and tokens that they give on JAX."""

import keras
import numpy as np
import pytest
from harness import integers, normal
from keras.src.backend.common import masking
from second_keras import on_lockstep, runs_on_lockstep

import lockstep

PRESETS = {
    "gpt2": "distilbert/distilgpt2",
    "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "distilbert": "distilbert/distilbert-base-uncased",
    "vit": "google/vit-base-patch16-224",
    "resnet": "timm/resnet18.a1_in1k",
}
TOKENS, PROMPT = 12, 5


def hub():
    if keras.backend.backend() == "jax":
        # KerasHub 0.32 looks for these where Keras 3.15 had them.
        keras.src.backend.get_keras_mask = masking.get_keras_mask
        keras.src.backend.set_keras_mask = masking.set_keras_mask
    import keras_hub

    return keras_hub


def seeded(weights, scale):
    """The two back ends draw different numbers."""
    rng = np.random.default_rng(0)
    for weight in weights:
        weight.assign(scale * rng.normal(size=weight.shape) + (weight.name in ("gamma", "scale")))


def tiny(kind):
    models = hub().models
    text = {"vocabulary_size": 50, "num_layers": 2, "hidden_dim": 16, "intermediate_dim": 24}
    if kind == "gpt2":
        backbone = models.GPT2Backbone(num_heads=2, max_sequence_length=TOKENS, **text)
    elif kind == "llama":
        backbone = models.Llama3Backbone(num_query_heads=4, num_key_value_heads=2, **text)
    elif kind == "distilbert":
        backbone = models.DistilBertBackbone(num_heads=2, max_sequence_length=TOKENS, **text)
    elif kind == "vit":
        backbone = models.ViTBackbone((16, 16, 3), 8, 2, 2, hidden_dim=16, mlp_dim=24)
    else:
        backbone = models.ResNetBackbone([64], [3], [64, 8], [1, 1], [1, 2], "basic_block")
    model = {
        "gpt2": lambda: models.GPT2CausalLM(backbone),
        "llama": lambda: models.Llama3CausalLM(backbone),
        "distilbert": lambda: models.DistilBertTextClassifier(backbone, num_classes=3),
        "vit": lambda: models.ViTImageClassifier(backbone, num_classes=3),
        "resnet": lambda: models.ResNetImageClassifier(backbone, num_classes=3),
    }[kind]()
    seeded(model.trainable_weights, 0.3)
    return model


def pretrained(kind):
    models, name = hub().models, f"hf://{PRESETS[kind]}"
    if kind in ("gpt2", "llama"):
        return models.CausalLM.from_preset(name, preprocessor=None, dtype="float32")
    task = models.TextClassifier if kind == "distilbert" else models.ImageClassifier
    model = task.from_preset(name, num_classes=3, preprocessor=None)
    backbone = set(map(id, model.backbone.weights))
    seeded([weight for weight in model.weights if id(weight) not in backbone], 0.03)
    return model


def batch_for(model):
    rng = np.random.default_rng(1)
    if isinstance(model, hub().models.ImageClassifier):
        side = model.backbone.image_shape[0] or 48
        return rng.normal(size=(2, side, side, 3)).astype("float32"), np.array([2, 0])
    ids = rng.integers(1, 50, (2, TOKENS), "int32")
    x = {"token_ids": ids, "padding_mask": np.arange(TOKENS) < np.array([[TOKENS], [PROMPT + 2]])}
    return x, np.roll(ids, -1, 1) if hasattr(model, "generate") else np.array([2, 0])


def generated(model, x, sampler="greedy"):
    model.compile(sampler=sampler)
    prompt = x | {"padding_mask": x["padding_mask"] & (np.arange(TOKENS) < PROMPT)}
    return model.generate(prompt, stop_token_ids=None)["token_ids"]


def fine_tuned(make, kind, rank):
    model = make(kind)
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0
    x, y = batch_for(model)
    results = {"logits": model.predict_on_batch(x)}
    if hasattr(model, "generate"):
        results["tokens"] = generated(model, x)
    rate = 1e-3
    if rank:
        model.backbone.enable_lora(rank)
        seeded([weight for weight in model.weights if "lora" in weight.name], 0.02)
        rate = 0.05
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer=keras.optimizers.SGD(rate), loss=loss, weighted_metrics=None)
    before = model.predict_on_batch(x) if rank else results["logits"]
    results["loss"] = np.float32(model.train_on_batch(x, y, return_dict=True)["loss"])
    results["change of the logits"] = model.predict_on_batch(x) - before
    return results


def assert_as_on_jax(*arguments):
    ours, theirs = on_lockstep(fine_tuned, *arguments), fine_tuned(*arguments)
    assert ours.keys() == theirs.keys()
    np.testing.assert_array_equal(ours.get("tokens"), theirs.get("tokens"))
    np.testing.assert_allclose(ours["loss"], theirs["loss"], 1e-4)
    rounding = 3e-5 * np.abs(theirs["logits"]).max()
    np.testing.assert_allclose(ours["logits"], theirs["logits"], 0, rounding)
    change = theirs["change of the logits"]
    assert np.abs(change).max() > 10 * rounding
    np.testing.assert_allclose(ours["change of the logits"], change, 1e-3, rounding)


CASES = [("gpt2", 0), ("llama", 2), ("distilbert", 2), ("vit", 0), ("resnet", 0)]


@pytest.mark.parametrize(("kind", "rank"), CASES)
def test_tiny_models(kind, rank):
    assert_as_on_jax(tiny, kind, rank)


@pytest.mark.pretrained
@pytest.mark.parametrize(("kind", "rank"), [*CASES, ("gpt2", 4), ("llama", 0)])
def test_pretrained_models(kind, rank):
    assert_as_on_jax(pretrained, kind, rank)


@runs_on_lockstep
def test_generation_is_traced_once_and_follows_the_model(tmp_path):
    model = tiny("gpt2")
    x, y = batch_for(model)
    plain = generated(model, x)
    prompt = x | {"padding_mask": np.tile(np.arange(TOKENS) < PROMPT, (2, 1))}
    calls, call_with_cache = [], model.call_with_cache
    model.call_with_cache = lambda *args: calls.append(1) or call_with_cache(*args)
    model.generate(prompt, stop_token_ids=None)
    assert calls == []

    model.backbone.enable_lora(2)
    seeded(model.backbone.trainable_weights, 1.0)
    adapted = model.generate(prompt, stop_token_ids=None)["token_ids"]
    assert (adapted != plain).any()
    model.run_eagerly = True
    assert (model.generate(prompt, stop_token_ids=None)["token_ids"] == adapted).all()


@runs_on_lockstep
def test_adapters_and_presets_load_again(tmp_path):
    model, other = tiny("gpt2"), tiny("gpt2")
    x, y = batch_for(model)
    model.backbone.enable_lora(2)
    for weight in model.trainable_weights:
        # KerasHub leaves the biases of those layers trainable, but does not save them.
        weight.trainable = "lora" in weight.name
    model.compile(optimizer=keras.optimizers.Adam(0.05))
    model.fit(x, y, epochs=2, verbose=0)
    assert len(model.optimizer.variables) == 2 + 2 * len(model.trainable_weights)
    logits = model.predict_on_batch(x)
    assert np.abs(other.predict_on_batch(x) - logits).max() > 0.01

    model.backbone.save_lora_weights(str(tmp_path / "tuned.lora.h5"))
    other.backbone.load_lora_weights(str(tmp_path / "tuned.lora.h5"))
    np.testing.assert_array_equal(other.predict_on_batch(x), logits)
    model.save_to_preset(str(tmp_path / "preset"))
    loaded = hub().models.CausalLM.from_preset(str(tmp_path / "preset"), preprocessor=None)
    np.testing.assert_allclose(loaded.predict_on_batch(x), logits, 1e-5, 1e-5)


@pytest.mark.parametrize("name", ["top_k", "top_p", "random", "beam", "contrastive"])
@runs_on_lockstep
def test_samplers(name):
    """With one choice left, each is the greedy one."""
    model, samplers = tiny("gpt2"), hub().samplers
    x, _ = batch_for(model)
    narrowest = {
        "top_k": samplers.TopKSampler(k=1, seed=1),
        "top_p": samplers.TopPSampler(p=1e-6, seed=1),
        "random": samplers.RandomSampler(seed=1, temperature=1e-5),
        "beam": samplers.BeamSampler(num_beams=1),
        "contrastive": samplers.ContrastiveSampler(k=2, alpha=0.0),
    }
    assert (generated(model, x, narrowest[name]) == generated(model, x)).all()


def test_rotary_embeddings_and_the_tanh_gelu_go_to_keras_and_back(tmp_path):
    """This is the engine's own layer, and not the back end."""
    rotary = hub().layers.RotaryEmbedding
    x, positions = keras.Input((5, 2, 4)), keras.Input((5,))
    outputs = [
        rotary()(x),
        rotary(100, 2.0)(x, start_index=3),
        rotary()(x, positions=positions),
        keras.layers.Activation(keras.ops.gelu)(x),
        keras.layers.Activation("gelu")(x),
    ]
    model, inputs = keras.Model([x, positions], outputs), [normal(3, 5, 2, 4), integers(9, 3, 5)]
    model.save(tmp_path / "model.keras")
    loaded = lockstep.load_model(tmp_path / "model.keras")
    loaded.save(tmp_path / "back.keras")
    expected = model.predict_on_batch(inputs)
    np.testing.assert_allclose(loaded.predict(inputs, verbose=0), expected, 0, 1e-5)
    back = keras.saving.load_model(tmp_path / "back.keras")
    np.testing.assert_array_equal(back.predict_on_batch(inputs), expected)
