#include "io/file.h"
#include "support/models.h"

// Frozen weights are written once, beside the checkpoints.
namespace lockstep {
namespace {

using ::testing::SizeIs;

/// A frozen layer of 128 KiB between random ones and a small head.
struct FineTuningJob {
  struct Killed {};

  explicit FineTuningJob(std::string its_folder, int seed = 0) : folder(std::move(its_folder)) {
    set_random_seed(seed);
    model = Sequential({Input({8, 8, 2}), RandomFlip(), RandomRotation({.factor = 0.1}), Flatten(),
                        Dense({.units = 256, .name = "base"}), Dense({.units = 1})});
    base().set_trainable(false);
    model.compile({.optimizer = "adam", .loss = "mse"});
  }

  Layer base() const { return model.get_layer("base"); }

  std::vector<Array> fit(const std::string& last_event = "") {
    Recorder recorder;
    recorder.action = [&](const std::string& event) {
      if (event == "/epoch 1" && after_two_epochs) after_two_epochs(base());
      if (event == last_event) throw Killed();
    };
    model.fit(random_normal({4, 8, 8, 2}, 1), random_normal({4, 1}, 2),
              {.batch_size = 2,
               .epochs = 5,
               .callbacks = {recorder, EarlyStopping({.monitor = "loss",
                                                      .patience = 9,
                                                      .restore_best_weights = keeps_best})},
               .model_dir = folder,
               .checkpoint_every = 1,
               .verbose = 0});
    return model.get_weights();
  }

  std::vector<std::string> files(const std::string& pattern) const {
    std::vector<std::string> paths;
    for (const FileEntry& entry : list_folder(folder + "/checkpoints")) {
      if (entry.name.starts_with(pattern)) paths.push_back(folder + "/checkpoints/" + entry.name);
    }
    std::ranges::sort(paths);
    return paths;
  }

  std::string folder;
  Model model = Sequential({Dense({.units = 1})});
  std::function<void(const Layer& base)> after_two_epochs;
  bool keeps_best = false;
};

TEST(FrozenWeights, AreWrittenOnceAndResumeOnTheSameBits) {
  const TemporaryFolder folder;
  FineTuningJob unbroken(folder / "unbroken");
  unbroken.keeps_best = true;
  const std::vector<Array> expected = unbroken.fit();
  FineTuningJob first(folder / "run");
  first.keeps_best = true;
  EXPECT_THROW(first.fit("/steps 6"), FineTuningJob::Killed);
  const std::vector<std::string> frozen = first.files("frozen-");
  ASSERT_THAT(frozen, ElementsAre(HasSubstr("frozen-000000001-")));

  FineTuningJob second(folder / "run", 1);
  second.keeps_best = true;
  const Warnings about_the_seed;
  EXPECT_TRUE(are_identical(second.fit(), expected));
  EXPECT_EQ(second.files("frozen-"), frozen);
  ASSERT_THAT(second.files("step-"), SizeIs(3));
  for (const std::string& path : second.files("step-")) EXPECT_LT(read_file(path).size(), 20000);
}

TEST(FrozenWeights, ThatAreThawedOrSetAreSavedAgain) {
  const TemporaryFolder folder;
  const auto set = [](const Layer& base) {
    for (const Variable& weight : base.weights())
      weight.set_value(random_normal(weight.shape(), 3));
  };
  for (const bool thaws : {false, true}) {
    const auto job = [&](const std::string& name) {
      FineTuningJob made(folder / text("{}-{}", name, thaws));
      made.after_two_epochs = [=](const Layer& base) {
        thaws ? base.set_trainable(true) : set(base);
      };
      return made;
    };
    const std::vector<Array> expected = job("unbroken").fit();
    EXPECT_THROW(job("run").fit("/steps 7"), FineTuningJob::Killed);
    FineTuningJob resumed = job("run");
    EXPECT_TRUE(are_identical(resumed.fit(), expected)) << thaws;
    // The first file has gone with the last checkpoint that needed it.
    EXPECT_THAT(resumed.files("frozen-000000001"), SizeIs(0));
    EXPECT_THAT(resumed.files("frozen-"), SizeIs(thaws ? 0 : 1));
  }
}

TEST(FrozenWeights, ThatAreDamagedOrMissingAreNamed) {
  const TemporaryFolder folder;
  FineTuningJob job(folder / "run");
  EXPECT_THROW(job.fit("/steps 4"), FineTuningJob::Killed);
  const std::string path = job.files("frozen-").at(0);
  std::string bytes = read_file(path);
  bytes.back() ^= 1;
  write_file(path, bytes);
  EXPECT_THAT(error_of([&] { job.fit(); }), HasSubstr("its frozen weights are in frozen-"));
  remove_file(path);
  EXPECT_THAT(error_of([&] { job.fit(); }), HasSubstr(".arrays, are missing"));
  EXPECT_THAT(job.files("step-"), SizeIs(3));
}

}  // namespace
}  // namespace lockstep
