#include "support/testing.h"

namespace lockstep {
namespace {

Model small_attending_model() {
  set_random_seed(0);
  const Symbol ids = Input({3}, {.dtype = DType::Int32});
  const Symbol x = Embedding({.input_dim = 5, .output_dim = 4, .name = "words"})(ids);
  const Layer attending = GroupQueryAttention(
      {.head_dim = 2, .num_query_heads = 2, .num_key_value_heads = 1, .name = "attention"});
  return {ids, Dense({.units = 1, .name = "last"})(attending({x, x}))};
}

TEST(Lora, OnlyAdaptersTrainAndTheyAloneRestoreTheModel) {
  const TemporaryFolder folder;
  const Array x = random_ids({8, 3}, 5, 1);
  const Array y = random_normal({8, 3, 1}, 2);
  Model model = small_attending_model();
  const Array before = model.predict(x, {.verbose = 0}).single();
  const Group<Variable> base = model.named_weights();
  const std::vector<Array> base_values = model.get_weights();
  model.enable_lora({.rank = 2, .alpha = 4}, {"words", "value"});
  EXPECT_THAT(model.lora_weights().names(),
              ElementsAre("words/lora_embeddings_a", "words/lora_embeddings_b",
                          "attention/value/lora_kernel_a", "attention/value/lora_kernel_b"));
  EXPECT_EQ(model.trainable_variables(), model.lora_weights().items());
  EXPECT_TRUE(are_close(model.predict(x, {.verbose = 0}).single(), before));

  model.compile({.optimizer = Adam({.learning_rate = 0.1}), .loss = "mse"});
  model.fit(x, y, {.epochs = 5, .verbose = 0});
  const Array after = model.predict(x, {.verbose = 0}).single();
  EXPECT_FALSE(are_close(after, before, 0.1));
  EXPECT_TRUE(
      are_identical(base.map([](const Variable& v) { return v.value(); }).items(), base_values));

  save_safetensors(folder / "adapters.safetensors", model.lora_weights());
  Model other = small_attending_model();
  other.enable_lora({.rank = 2, .alpha = 4}, {"words", "value"});
  load_safetensors(folder / "adapters.safetensors", other.lora_weights());
  EXPECT_TRUE(are_identical({other.predict(x, {.verbose = 0}).single()}, {after}));

  for (const char* name : {"model.keras", "model.h5"}) {
    model.save(folder / name);
    Model loaded = load_model(folder / name);
    EXPECT_TRUE(are_close(loaded.predict(x, {.verbose = 0}).single(), after)) << name;
    EXPECT_EQ(loaded.trainable_variables(), loaded.lora_weights().items()) << name;
    EXPECT_EQ(loaded.lora_weights().size(), 4) << name;
    loaded.train_on_batch(x, y);
    EXPECT_FALSE(are_close(loaded.predict(x, {.verbose = 0}).single(), after)) << name;
  }
}

TEST(Lora, AMistakeIsNamedAndChangesNothing) {
  const Model model = small_attending_model();
  const auto error_for = [&](int64_t rank, const std::string& name) {
    return error_of([&] { model.enable_lora({.rank = rank}, {"last", name}); });
  };
  EXPECT_THAT(error_for(0, "words"), HasSubstr("lora_rank"));
  EXPECT_THAT(error_for(2, "word"), HasSubstr("no layer named word"));
  EXPECT_THAT(error_for(2, "attention"), HasSubstr("only Dense, EinsumDense and Embedding"));
  EXPECT_EQ(model.trainable_variables(), model.weights());
  EXPECT_THAT(error_of([] { Dense({.units = 1}).enable_lora({.rank = 1}); }), HasSubstr("built"));
  model.get_layer("words").enable_lora({.rank = 1});
  EXPECT_THAT(error_for(2, "words"), HasSubstr("has LoRA already"));
}

}  // namespace
}  // namespace lockstep
