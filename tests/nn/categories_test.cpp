#include "support/testing.h"

// Their numbers are held to Keras's in tests/preprocessing. These are the ways in from C++.
namespace lockstep {
namespace {

TEST(Categories, ASequentialModelOfTextsAdaptsTrainsAndLoads) {
  const Array x = Array::of_texts({"good film", "bad film", "Good!", "so bad"});
  const Array y = floats({1, 0, 1, 0});
  const TextVectorization words({.output_sequence_length = 2});
  Sequential model{words, Embedding({.input_dim = 6, .output_dim = 2}), Flatten(),
                   Dense({.units = 1, .activation = "sigmoid"})};
  model.compile({.optimizer = Adam({.learning_rate = 0.1}), .loss = "binary_crossentropy"});
  const Warnings warnings;
  const History history = model.fit(x, y, {.batch_size = 3, .epochs = 20, .verbose = 0});
  EXPECT_LT(history["loss"].back(), 0.1);
  EXPECT_THAT(warnings.messages, ElementsAre(HasSubstr("4 tokens")));
  EXPECT_THAT(words.get_vocabulary(), ElementsAre("", "[UNK]", "good", "film", "bad", "so"));
  EXPECT_THAT(words.transform(Array::of_texts({"so new"})).to_vector(), ElementsAre(5, 1));

  const TemporaryFolder folder;
  for (const char* name : {"model.keras", "model.h5"}) {
    model.save(folder / name);
    EXPECT_TRUE(
        are_identical(load_model(folder / name).predict(x).items(), model.predict(x).items()));
  }
}

TEST(Categories, TextGoesOnlyWhereTextIsTaken) {
  const Symbol texts = Input({1}, {.dtype = DType::String, .name = "town"});
  EXPECT_THAT(error_of([&] { Dense({.units = 1})(texts); }), HasSubstr("\"town\" is text"));
  EXPECT_THAT(error_of([&] { StringLookup()(Input({1})); }), HasSubstr("it takes text"));
  EXPECT_THAT(error_of([&] { StringLookup({.output_mode = "one_hot"})(texts); }),
              HasSubstr("pad_to_max_tokens"));
  EXPECT_THAT(error_of([] { constant(Array::of_texts({"a"})).value(); }), HasSubstr("got text"));
  EXPECT_THAT(error_of([] { Variable(Array::of_texts({"a"})).value(); }), HasSubstr("got text"));
  const TemporaryFolder folder;
  EXPECT_THAT(error_of([&] { save_npy(folder / "a.npy", Array::of_texts({"a"})); }),
              HasSubstr("got text"));
  Sequential numbers{Input({1}), Dense({.units = 1})};
  numbers.compile({.loss = "mse"});
  EXPECT_THAT(error_of([&] { numbers.predict(Array::of_texts({"a"})); }), HasSubstr("got text"));
  EXPECT_THAT(error_of([&] { numbers.train_on_batch(floats({1}), Array::of_texts({"a"})); }),
              HasSubstr("got text"));
}

}  // namespace
}  // namespace lockstep
