#include <csignal>
#include <fstream>

#include "formats/checkpoint_file.h"
#include "io/crc32c.h"
#include "io/file.h"
#include "support/models.h"

namespace lockstep {
namespace {

struct Crash {};

/// What a start of the same program makes anew.
struct Job {
  explicit Job(const std::string& folder, const Strategy& strategy = {}, int units = 4)
      : model(Sequential({Input({3}), Dense({.units = units}), BatchNormalization(),
                          Dropout({.rate = 0.3}), Dense({.units = 1})})),
        options{.batch_size = 4,
                .epochs = 4,
                .validation_split = 0.2,
                .model_dir = folder,
                .checkpoint_every = 1,
                .verbose = 0} {
    model.compile({.optimizer = Adam({.learning_rate = 0.05, .use_ema = true}),
                   .loss = "mse",
                   .metrics = {"mae"},
                   .strategy = strategy});
    options.callbacks = {recorder,
                         LearningRateScheduler([](int, double rate) { return rate * 0.9; }),
                         ReduceLROnPlateau({.factor = 0.5, .patience = 1, .min_delta = 10}),
                         CSVLogger(folder + "/log.csv")};
  }

  History fit() { return model.fit(x, y, options); }
  void crash_at(const std::string& moment) {
    recorder.action = [=](const std::string& event) {
      if (event == moment) throw Crash();
    };
    EXPECT_THROW(fit(), Crash) << moment;
    recorder.action = {};
  }
  bool has_trained() const {
    return std::ranges::any_of(recorder.events,
                               [](const std::string& event) { return event.starts_with("steps"); });
  }

  Array x = random_normal({18, 3}, 1);
  Array y = random_normal({18, 1}, 2);
  Model model;
  Recorder recorder;
  FitOptions options;
};

class Checkpoints : public ::testing::Test {
 protected:
  void SetUp() override {
    set_random_seed(0);
    Job job(folder_ / "unbroken");
    history_ = job.fit();
    weights_ = job.model.get_weights();
    events_ = job.recorder.events;
    set_random_seed(0);
  }

  /// The job was made without a new seed, so all its own random keys are wrong.
  void expect_like_unbroken(Job& job) {
    const History history = job.fit();
    EXPECT_TRUE(are_identical(job.model.get_weights(), weights_));
    EXPECT_EQ(history.history, history_.history);
    EXPECT_EQ(history.steps, history_.steps);
    EXPECT_EQ(history.epochs, history_.epochs);
    EXPECT_EQ(history.epoch_seconds.size(), 4);
    EXPECT_EQ(read_file(job.options.model_dir + "/log.csv"),
              read_file(folder_ / "unbroken/log.csv"));
  }

  std::vector<std::string> files() const {
    std::vector<std::string> names;
    for (const std::string& path : match_files(run_ + "/checkpoints/*"))
      names.push_back(path.substr(path.rfind('/') + 1));
    return names;
  }
  std::string file_of(int step) const { return text("{}/checkpoints/step-{:09}.ckpt", run_, step); }

  TemporaryFolder folder_;
  std::string run_ = folder_ / "run";
  History history_;
  std::vector<Array> weights_;
  std::vector<std::string> events_;
};

TEST_F(Checkpoints, ResumeFromEveryHookOnTheSameBits) {
  for (const std::optional<int64_t> every : {std::optional<int64_t>(1), {3}, {}}) {
    // The second epoch has every kind of hook.
    for (size_t moment = every == 1 ? 14 : 20; moment < events_.size();
         moment += every == 1 && moment < 28 ? 1 : 11) {
      SCOPED_TRACE(text("every {}, at {}", every.value_or(0), events_[moment]));
      const std::string folder = folder_ / text("{}-{}", every.value_or(0), moment);
      set_random_seed(0);
      Job first(folder);
      first.options.checkpoint_every = every;
      first.recorder.action = [&](const std::string& /*event*/) {
        if (first.recorder.events.size() > moment) throw Crash();
      };
      EXPECT_THROW(first.fit(), Crash);
      Job second(folder);
      expect_like_unbroken(second);
      EXPECT_FALSE(contains(second.recorder.events, "/steps 1"));
    }
  }
}

TEST_F(Checkpoints, ResumeInTheSameObjectAndOnOtherReplicas) {
  Job job(run_);
  job.options.checkpoint_every = {};
  job.crash_at("/steps 6");
  const Warnings warnings;
  job.crash_at("/steps 10");
  std::filesystem::copy(run_, folder_ / "copy", std::filesystem::copy_options::recursive);
  expect_like_unbroken(job);
  EXPECT_THAT(warnings.messages, ElementsAre());

  Job moved(folder_ / "copy", Strategy::on("cpu", {.replicas = 3}));
  EXPECT_EQ(moved.fit().steps, 16);
  // Batch normalization cancels the first bias, whose gradient is then noise that Adam magnifies.
  EXPECT_TRUE(are_close(moved.model.get_weights().back(), weights_.back()));
  EXPECT_TRUE(are_close(moved.model.get_weights().front(), weights_.front()));
}

TEST_F(Checkpoints, AFinishedRunOnlyWritesItsOutputsAndMoreEpochsFollowWithoutABreak) {
  Job shorter(run_);
  shorter.options.epochs = 2;
  shorter.fit();
  Job longer(run_);
  expect_like_unbroken(longer);
  remove_file(run_ + "/log.csv");
  Job again(run_);
  expect_like_unbroken(again);
  EXPECT_THAT(again.recorder.events, ElementsAre("train", "/train"));
}

TEST_F(Checkpoints, AreCutOutOfLongExecutionsAndPruned) {
  Model model = small_model({.steps_per_execution = 10});
  const FitOptions options{.model_dir = run_, .checkpoint_every = 15, .verbose = 0};
  model.fit(small_batches(90), options);
  EXPECT_THAT(files(),
              ElementsAre("step-000000015.ckpt", "step-000000030.ckpt", "step-000000045.ckpt"));
  model.fit(small_batches(90),
            {.epochs = 2, .model_dir = run_, .keep_checkpoints = 2, .verbose = 0});
  EXPECT_THAT(files(), ElementsAre("step-000000045.ckpt", "step-000000090.ckpt"));
}

TEST_F(Checkpoints, TheBestFileStaysAndPatienceCarriesOn) {
  const auto start = [&](int crash_epoch) {
    const auto set_score = [=](int epoch, Logs& logs) {
      if (epoch == crash_epoch) throw Crash();
      logs.set("loss", epoch == 1 ? 0.2 : 0.5);
    };
    return small_model().fit(
        small_batches(4),
        {.epochs = 20,
         .callbacks = {LambdaCallback({.on_epoch_end = set_score}),
                       ModelCheckpoint(run_ + "/best.keras",
                                       {.monitor = "loss", .save_best_only = true}),
                       EarlyStopping({.monitor = "loss", .patience = 3})},
         .model_dir = run_,
         .verbose = 0});
  };
  EXPECT_THROW(start(3), Crash);
  EXPECT_EQ(start(-1).epochs.size(), 5);
  EXPECT_EQ(load_model(run_ + "/best.keras").optimizer().iterations(), 4);
  EXPECT_EQ(start(5).epochs.size(), 5);
}

TEST_F(Checkpoints, OfAnotherRunSayWhatDiffers) {
  Job(run_).crash_at("/steps 7");
  const std::string before = read_file(file_of(6));
  const auto error_after = [&](const std::function<void(Job&)>& change, int units = 4) {
    Job job(run_, {}, units);
    change(job);
    std::string error = error_of([&] { job.fit(); });
    EXPECT_FALSE(job.has_trained());
    EXPECT_THAT(error, HasSubstr(file_of(6)));
    return error;
  };
  const auto recompile = [](Job& job, const Optimizer& optimizer, const Loss& loss) {
    job.model.compile({.optimizer = optimizer, .loss = loss});
  };
  EXPECT_THAT(error_after([](Job&) {}, 5), HasSubstr("layer 1 (Dense), units: was 4, is now 5"));
  EXPECT_THAT(
      error_after([](Job& job) { job.options.batch_size = 5; }),
      AllOf(HasSubstr("batch size"), HasSubstr("was batch of 4"), HasSubstr("now batch of 5")));
  EXPECT_THAT(error_after([](Job& job) {
                job.y = random_normal({18, 1}, 3);
              }),
              HasSubstr("the data"));
  EXPECT_THAT(error_after([](Job& job) { job.options.shuffle = false; }), HasSubstr("shuffle"));
  EXPECT_THAT(error_after([](Job& job) { job.options.epochs = 1; }), HasSubstr("epochs is 1"));
  EXPECT_THAT(error_after([](Job& job) { job.options.initial_epoch = 3; }),
              HasSubstr("initial_epoch is 3"));
  EXPECT_THAT(error_after([&](Job& job) { recompile(job, SGD(), "mse"); }),
              HasSubstr("was Adam, is now SGD"));
  EXPECT_THAT(error_after([&](Job& job) { recompile(job, job.model.optimizer(), "mae"); }),
              HasSubstr("loss 1"));
  EXPECT_THAT(error_after([&](Job& job) { recompile(job, job.model.optimizer(), "mse"); }),
              HasSubstr("variables"));
  EXPECT_EQ(read_file(file_of(6)), before);
}

TEST_F(Checkpoints, ANewLearningRateTakesOverWithAWarning) {
  Job(run_).crash_at("/steps 3");
  Job job(run_);
  job.model.optimizer().set_learning_rate(0.25);
  const Warnings warnings;
  EXPECT_EQ(job.fit()["learning_rate"][0], 0.25);
  EXPECT_THAT(warnings.messages, ElementsAre(HasSubstr("goes on with 0.25")));
}

TEST_F(Checkpoints, ADamagedOneFallsBackToTheOneBefore) {
  Job(run_).crash_at("/steps 8");
  const std::string whole = read_file(file_of(7));
  for (size_t at = 0; at < whole.size(); at += at < 40 ? 1 : 61) {
    std::string changed = whole;
    changed[at] ^= 4;
    EXPECT_TRUE(checkpoint_damage(BorrowedBytes(changed))) << at;
    EXPECT_TRUE(checkpoint_damage(BorrowedBytes(whole.substr(0, at)))) << at;
  }
  write_file(file_of(7), whole.substr(0, whole.size() / 2));
  write_file(file_of(99), "");
  const Warnings warnings;
  Job job(run_);
  expect_like_unbroken(job);
  EXPECT_THAT(warnings.messages,
              ElementsAre(AllOf(HasSubstr(file_of(7) + " is damaged"), HasSubstr("step 6"))));
  EXPECT_THAT(files(),
              ElementsAre("step-000000014.ckpt", "step-000000015.ckpt", "step-000000016.ckpt"));

  for (const int step : {14, 15, 16}) write_file(file_of(step), "?");
  EXPECT_THAT(error_of([&] { Job(run_).fit(); }), HasSubstr("no checkpoint is whole"));
}

TEST_F(Checkpoints, OneFromANewerReleaseIsLeftAlone) {
  Job(run_).crash_at("/steps 8");
  std::string bytes = read_file(file_of(7));
  bytes[12] = 3;
  const uint32_t checksum = crc32c(bytes.substr(12));
  std::memcpy(&bytes[8], &checksum, sizeof(checksum));
  write_file(file_of(7), bytes);
  EXPECT_THAT(error_of([&] { Job(run_).fit(); }), HasSubstr("format version 3"));
  EXPECT_EQ(read_file(file_of(7)), bytes);
}

// The file was made by `Job(folder).crash_at("/steps 7")`. It must never be made again.
TEST_F(Checkpoints, FormatVersion1StillResumes) {
  write_file(file_of(6), read_file(LOCKSTEP_TESTS_FOLDER "/train/version-1.ckpt"));
  Job job(run_);
  const History history = job.fit();
  EXPECT_FALSE(contains(job.recorder.events, "/steps 6"));
  EXPECT_TRUE(are_close(Array(history["loss"]), Array(history_["loss"])));
  EXPECT_TRUE(are_close(job.model.get_weights().back(), weights_.back()));
}

TEST_F(Checkpoints, TwoLiveJobsCannotShareAFolder) {
  Job job(run_);
  std::string error;
  job.recorder.action = [&](const std::string& event) {
    if (event == "/steps 2") error = error_of([&] { Job(run_).fit(); });
  };
  expect_like_unbroken(job);
  EXPECT_THAT(error, HasSubstr("in use by another job"));
}

TEST_F(Checkpoints, ASignalSavesAndThrows) {
  int number = SIGINT;
  for (const char* moment : {"epoch 0", "/steps 3", "test", "/epoch 1", "/steps 16"}) {
    Job job(run_);
    job.options.checkpoint_every = {};
    number = number == SIGINT ? SIGTERM : SIGINT;
    job.recorder.action = [&](const std::string& event) {
      if (event == moment) {
        EXPECT_EQ(std::raise(number), 0);
      }
    };
    try {
      job.fit();
      ADD_FAILURE() << moment;
    } catch (const Interrupted& interruption) {
      EXPECT_EQ(interruption.signal(), number);
      EXPECT_THAT(interruption.what(),
                  HasSubstr("Saved " + run_ + "/checkpoints/" + files().back()));
    }
  }
  EXPECT_EQ(std::signal(SIGTERM, SIG_DFL), SIG_DFL);
  Job job(run_);
  expect_like_unbroken(job);
  EXPECT_FALSE(job.has_trained());
}

TEST_F(Checkpoints, NeverHoldWeightsThatAreNotFinite) {
  Job job(run_);
  job.recorder.action = [&](const std::string& event) {
    if (event == "/steps 3") job.model.weights().back().set_value(floats({NAN}));
  };
  const Warnings warnings;
  EXPECT_THAT(error_of([&] { job.fit(); }), HasSubstr("NaN"));
  EXPECT_THAT(warnings.messages, ElementsAre(HasSubstr("step 3 is left out: the weight \"bias\"")));
  EXPECT_THAT(files(), ElementsAre("step-000000001.ckpt", "step-000000002.ckpt"));
}

// Stateful layers, an iterator that outlasts epochs, a generator, and a layer that is thawed.
TEST_F(Checkpoints, HoldEveryKindOfState) {
  const auto start = [&](const std::string& folder, int signal_at) {
    const Layer last = Dense({.units = 1});
    last.set_trainable(false);
    Model model = Sequential({Input({2, 3}, {.batch_size = 2}),
                              GRU({.units = 3, .dropout = 0.2, .stateful = true}), last});
    model.compile({.optimizer = Nadam({.gradient_accumulation_steps = 2}), .loss = "mse"});
    const Dataset rows =
        Dataset::from_arrays(random_normal({10, 2, 3}, 1), random_normal({10, 1}, 2));
    Recorder recorder;
    recorder.action = [&](const std::string& event) {
      if (event == "/epoch 0") last.set_trainable(true);
      if (std::ssize(recorder.events) == signal_at) {
        EXPECT_EQ(std::raise(SIGTERM), 0);
      }
    };
    model.fit(of_unknown_length(rows).repeat().shuffle(4).batch(2).prefetch(),
              {.epochs = 3,
               .steps_per_epoch = 3,
               .validation_data = rows.take(6).batch(2),
               .callbacks = {recorder},
               .model_dir = folder,
               .verbose = 0});
    return model.get_weights();
  };
  const std::vector<Array> expected = start("", -1);
  for (int moment = 3; moment < 36; moment += 5) {
    set_random_seed(0);
    const std::string folder = folder_ / std::to_string(moment);
    EXPECT_THROW(start(folder, moment), Interrupted);
    EXPECT_TRUE(are_identical(start(folder, -1), expected)) << moment;
  }
}

TEST_F(Checkpoints, ServeALoopOfYourOwn) {
  const auto start = [&](const std::string& folder, int64_t signal_at) {
    // Unbuilt until the step is traced.
    const Sequential model({Dense({.units = 3}), Dropout({.rate = 0.5}), Dense({.units = 1})});
    const Adam optimizer;
    const Step step = Strategy().compile([&](const Batch& batch) {
      const Tensor loss =
          mean(square(model(batch.x, {.training = true}).single() - batch.y.single()));
      optimizer.apply(gradients(loss, model.trainable_variables()));
      return Logs{};
    });
    const Dataset data = small_batches(9).shuffle(5).repeat(3);
    Checkpointer checkpoints(folder, {}, [&](Checkpoint& checkpoint) {
      checkpoint.keep("step", step);
      checkpoint.keep("data", data);
    });
    int64_t done = checkpoints.restore().value_or(0);
    for (const Element& batch : data.skip(done)) {
      step(batch);
      if (++done == signal_at) {
        EXPECT_EQ(std::raise(SIGINT), 0);
      }
      checkpoints.stop_if_interrupted(done);
    }
    checkpoints.save(done);
    EXPECT_THAT(error_of([&] { checkpoints.save(1); }), HasSubstr("step 1 after step 15"));
    checkpoints.wait();
    return model.get_weights();
  };
  const std::vector<Array> expected = start(folder_ / "own", -1);
  set_random_seed(0);
  EXPECT_THROW(start(run_, 4), Interrupted);
  EXPECT_THROW(start(run_, 7), Interrupted);
  EXPECT_TRUE(are_identical(start(run_, -1), expected));
  EXPECT_TRUE(are_identical(start(run_, -1), expected));
}

}  // namespace
}  // namespace lockstep
