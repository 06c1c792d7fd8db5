#include "formats/hdf5/writer.h"
#include "support/models.h"

namespace lockstep {
namespace {

Model kernel_then_dense() {
  return Sequential({Input({2, 1, 1}), Conv2D({.filters = 1, .kernel_size = {2, 1}}), Flatten(),
                     Dense({.units = 2, .use_bias = false})});
}

/// What Keras 2's `save_weights` wrote for that model.
void write_old_weights(const std::string& path, const std::string& backend, const Array& dense) {
  Hdf5Writer file;
  file.write_text("", "keras_version", "2.1.2");
  file.write_text("", "backend", backend);
  file.write_texts("", "layer_names", {"z", "flat", "a"});
  file.write_texts("z", "weight_names", {"z/kernel:0", "z/bias:0"});
  file.write("z/z/kernel:0", floats({1, 2}, {2, 1, 1, 1}));
  file.write("z/z/bias:0", floats({3}));
  file.write_texts("flat", "weight_names", {});
  file.write_texts("a", "weight_names", {"a/kernel:0"});
  file.write("a/a/kernel:0", dense);
  write_file(path, file.image());
}

TEST(WeightsFile, OldFilesFillLayersInOrder) {
  const TemporaryFolder folder;
  const Model model = kernel_then_dense();
  const Array dense = floats({4, 5}, {1, 2});
  write_old_weights(folder / "w.h5", "tensorflow", dense);
  model.load_weights(folder / "w.h5");
  EXPECT_TRUE(
      are_identical(model.get_weights(), {floats({1, 2}, {2, 1, 1, 1}), floats({3}), dense}));
  EXPECT_THAT(error_of([&] { load_model(folder / "w.h5"); }), HasSubstr("call load_weights"));

  write_old_weights(folder / "w.h5", "theano", dense);
  model.load_weights(folder / "w.h5");
  EXPECT_THAT(model.get_weights()[0].to_vector(), ElementsAre(2, 1));
}

TEST(WeightsFile, AFileThatDoesNotFitChangesNothing) {
  const TemporaryFolder folder;
  const Model model = kernel_then_dense();
  const std::vector<Array> before = model.get_weights();
  write_old_weights(folder / "w.h5", "tensorflow", floats({4, 5, 6}, {1, 3}));
  EXPECT_THAT(error_of([&] { model.load_weights(folder / "w.h5"); }),
              HasSubstr("has shape (1, 2), but the file's has shape (1, 3)"));
  EXPECT_TRUE(are_identical(model.get_weights(), before));
  EXPECT_THAT(error_of([&] { identity_model({}).load_weights(folder / "w.h5"); }),
              HasSubstr("1 layers with weights, but the file has 2"));
}

TEST(WeightsFile, EveryFormatGivesItsWeights) {
  const TemporaryFolder folder;
  const Model model = kernel_then_dense();
  model.save_weights(folder / "m.weights.h5");
  for (const char* name : {"m.keras", "m.h5"}) model.save(folder / name);
  for (const char* name : {"m.weights.h5", "m.keras", "m.h5"}) {
    const Model other = kernel_then_dense();
    other.load_weights(folder / name);
    EXPECT_TRUE(are_identical(other.get_weights(), model.get_weights())) << name;
  }
  EXPECT_THAT(error_of([&] { model.save(folder / "m.weights.h5"); }), HasSubstr("weights alone"));
}

TEST(Hdf5Model, TrainingCarriesOnBitForBit) {
  const TemporaryFolder folder;
  Model model(Sequential({Input({3}), Dense({.units = 1})}));
  model.compile({.optimizer = Adam(), .loss = MeanSquaredError(), .metrics = {"mae"}});
  model.fit(small_batches(7), {.verbose = 0});
  model.save(folder / "m.h5");
  EXPECT_EQ(load_model(folder / "m.h5").fit(small_batches(7), {.verbose = 0}).history,
            model.fit(small_batches(7), {.verbose = 0}).history);

  write_file(folder / "cut.h5", contents_of(folder / "m.h5").substr(0, 3000));
  EXPECT_THAT(error_of([&] { load_model(folder / "cut.h5"); }), HasSubstr("cut short"));
}

}  // namespace
}  // namespace lockstep
