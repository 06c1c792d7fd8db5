#include "formats/hdf5/writer.h"
#include "io/zip.h"
#include "support/models.h"

namespace lockstep {
namespace {

/// Writes a copy of an archive with one entry changed.
void rewrite_entry(const std::string& from, const std::string& to, const std::string& name,
                   const std::function<std::string(std::string)>& change) {
  const ZipReader archive(open_random(from));
  std::vector<std::pair<std::string, std::string>> entries;
  for (const std::string& entry : archive.names())
    entries.emplace_back(entry, entry == name ? change(archive.read(entry)) : archive.read(entry));
  write_file(to, make_zip(entries));
}

TEST(KerasArchive, TrainingCarriesOnBitForBit) {
  const TemporaryFolder folder;
  const Symbol input = Input({3});
  const Dense shared({.units = 3, .activation = "tanh"});
  Model model(input, Sequential({Dense({.units = 1})})(shared(shared(input))));
  model.compile(
      {.optimizer = Adam({.amsgrad = true}), .loss = MeanSquaredError(), .metrics = {"mae"}});
  model.fit(small_batches(7), {.verbose = 0});
  model.save(folder / "run/model.keras");

  Model loaded = load_model(folder / "run/model.keras");
  loaded.save(folder / "again.keras");
  EXPECT_TRUE(contents_of(folder / "again.keras") == contents_of(folder / "run/model.keras"));
  EXPECT_EQ(loaded.fit(small_batches(7), {.verbose = 0}).history,
            model.fit(small_batches(7), {.verbose = 0}).history);
  EXPECT_TRUE(are_identical(loaded.get_weights(), model.get_weights()));
}

TEST(KerasArchive, ACutOrWrongFileIsAClearError) {
  const TemporaryFolder folder;
  const std::string good = folder / "good.keras";
  const std::string bad = folder / "bad.keras";
  small_model().save(good);
  const auto failure = [&] { return error_of([&] { load_model(bad); }); };
  EXPECT_THAT(failure(), AllOf(HasSubstr(bad), HasSubstr("No such file")));
  write_file(bad, contents_of(good).substr(0, 5000));
  EXPECT_THAT(failure(), HasSubstr("cut short"));
  write_file(bad, "x,y\n1,2\n");
  EXPECT_THAT(failure(), HasSubstr("not a Keras model file"));
  rewrite_entry(good, bad, "model.weights.h5",
                [](const std::string& bytes) { return bytes.substr(0, 2000); });
  EXPECT_THAT(failure(), HasSubstr("HDF5 data is cut short"));
  rewrite_entry(good, bad, "model.weights.h5",
                [](const std::string& /*bytes*/) { return Hdf5Writer().image(); });
  EXPECT_THAT(failure(), HasSubstr("has 2 weights, but the file holds 0"));
  rewrite_entry(good, bad, "config.json", [](std::string json) {
    return json.replace(json.find("\"units\": 4"), 10, "\"units\": 4000000000");
  });
  EXPECT_THAT(failure(), HasSubstr("has shape (3, 4000000000), but the file's has shape (3, 4)"));
}

Tensor distance(const Tensor& y, const Tensor& p) { return abs(y - p); }

TEST(KerasArchive, SavingNamesEachFunctionOfYoursAndKeepsTheRest) {
  const TemporaryFolder folder;
  const Array x = floats({1, 2}, {2, 1});
  const Array y = floats({3, 7}, {2, 1});
  for (const char* name : {"a.keras", "a.h5"}) {
    Model model = identity_model(
        {.optimizer = Adam(), .loss = Loss(distance), .metrics = {Metric("gap", distance), "mae"}});
    model.train_on_batch(x, y);
    const Warnings warnings;
    model.save(folder / name);
    EXPECT_THAT(warnings.messages, ElementsAre(HasSubstr("the loss and the metric \"gap\"")));

    Model loaded = load_model(folder / name);
    EXPECT_THAT(error_of([&] { loaded.train_on_batch(x, y); }),
                HasSubstr("the loss was a C++ function"));
    CompileOptions options = loaded.compile_options();
    options.loss = Loss(distance);
    loaded.compile(options);
    EXPECT_THAT(loaded.train_on_batch(x, y).names(), ElementsAre("loss", "mae"));
    model.train_on_batch(x, y);
    EXPECT_TRUE(are_identical(loaded.get_weights(), model.get_weights()));
  }
}

TEST(KerasArchive, AScheduleOfYoursIsNotReplacedByAnother) {
  const TemporaryFolder folder;
  const Warnings warnings;
  const LearningRate schedule([](const Tensor& step) { return 1 / (step + 1); });
  identity_model({.optimizer = SGD({.learning_rate = schedule}), .loss = "mse"})
      .save(folder / "a.keras");
  EXPECT_THAT(warnings.messages, ElementsAre(HasSubstr("the learning-rate schedule")));
  Model loaded = load_model(folder / "a.keras");
  const Array x = floats({2}, {1, 1});
  EXPECT_EQ(loaded.test_on_batch(x, Array::zeros({1, 1}))["loss"], 4);
  EXPECT_THAT(error_of([&] { loaded.train_on_batch(x, x); }),
              HasSubstr("the schedule was a C++ function"));
}

TEST(KerasArchive, ACallOfAnOlderFileOfOursStaysInTraining) {
  const TemporaryFolder folder;
  const Symbol x = Input({1});
  Model(x, BatchNormalization({.epsilon = 1e-9})(x, {.training = true})).save(folder / "a.keras");
  rewrite_entry(folder / "a.keras", folder / "b.keras", "metadata.json",
                [](const std::string& /*json*/) { return R"({"keras_version": "3.15.0"})"; });
  rewrite_entry(folder / "b.keras", folder / "c.keras", "config.json", [](std::string json) {
    return json.insert(json.find("\"kwargs\""), "\"bound_training\": true, ");
  });
  const Array rows = floats({1, 5}, {2, 1});
  EXPECT_TRUE(are_close(load_model(folder / "b.keras").predict(rows), rows));
  EXPECT_TRUE(are_close(load_model(folder / "c.keras").predict(rows), floats({-1, 1}, {2, 1})));
}

}  // namespace
}  // namespace lockstep
