#include <cmath>

#include "io/zip.h"
#include "support/models.h"

namespace lockstep {
namespace {

using ::testing::IsEmpty;

/// Its value is finite at 0, and its gradient is not.
Tensor root_distance(const Tensor& y, const Tensor& prediction) {
  return mean(sqrt(square(prediction - y)), {-1});
}

TEST(NanGradient, ChangesNothingAndNamesTheWeight) {
  // The wide kernel and the table are checked through what their gradients are made of.
  for (const int width : {3, 256}) {
    for (const Strategy& strategy :
         {Strategy(), Strategy::on("cpu", {.replicas = 2}), Strategy::on("reference")}) {
      for (const bool is_table : {false, true}) {
        const Layer layer = is_table ? Layer(Embedding({.input_dim = width, .output_dim = width}))
                                     : Dense({.units = width, .use_bias = false});
        Model model =
            Sequential({is_table ? Input({1}, {.dtype = DType::Int32}) : Input({width}), layer});
        model.compile({.optimizer = Adam(), .loss = Loss(root_distance), .strategy = strategy});
        const Array x = is_table ? random_ids({4, 1}, width, 1) : Array::zeros({4, width});
        const Array y = is_table ? Array::zeros({4, 1, width}) : x;
        model.set_weights({Array::zeros({width, width})});
        const std::vector<Array> before = model.get_weights();
        EXPECT_THAT(error_of([&] { model.fit(x, y, {.verbose = 0}); }),
                    AllOf(HasSubstr(text("the gradient of \"{}\"", layer.weights()[0].name())),
                          HasSubstr(layer.name()), HasSubstr("at step 1")));
        EXPECT_TRUE(are_identical(model.get_weights(), before));
        EXPECT_EQ(model.optimizer().iterations(), 0);
      }
    }
  }
}

TEST(NanGradient, FollowsTheSettingsForANanLoss) {
  const Array zeros = Array::zeros({2, 1});
  Model stopped = identity_model({.optimizer = SGD(), .loss = Loss(root_distance)});
  const Warnings warnings;
  stopped.fit(zeros, zeros, {.callbacks = {TerminateOnNaN()}, .verbose = 0});
  EXPECT_THAT(warnings.messages, ElementsAre(HasSubstr("gradient")));
  EXPECT_EQ(stopped.get_weights()[0].item(), 1);

  Model unchecked =
      identity_model({.optimizer = SGD(), .loss = Loss(root_distance), .stop_on_nan = false});
  unchecked.fit(zeros, zeros, {.verbose = 0});
  EXPECT_TRUE(std::isnan(unchecked.get_weights()[0].item()));
}

TEST(NanGradient, IsCaughtInALoopOfYourOwn) {
  const Variable weight(floats({0, 4}), {.name = "radius"});
  const auto run = [&](const std::function<void(const std::vector<Gradient>&)>& update) {
    Strategy().compile([&](const Batch& batch) {
      update(gradients(sum(sqrt(weight * batch.x.single())), {weight}));
      return Logs{};
    })(Element{floats({1, 1})});
  };
  EXPECT_THAT(error_of([&] { run([](const auto& found) { SGD().apply(found); }); }),
              HasSubstr("the gradient of \"radius\" is inf"));
  EXPECT_THAT(error_of([&] { run([&](const auto& found) { weight.assign_sub(found[0].value); }); }),
              HasSubstr("gradient of \"radius\""));
  EXPECT_THAT(weight.value().to_vector(), ElementsAre(0, 4));
  run([](const auto& found) { SGD({.learning_rate = 1, .clipvalue = 2}).apply(found); });
  EXPECT_THAT(weight.value().to_vector(), ElementsAre(-2, 3.75));
}

TEST(Resuming, NoticesOneChangedValueInALargeArray) {
  const TemporaryFolder folder;
  const Array x = Array::zeros({17 << 20, 1});
  const auto start = [&](const Array& rows) {
    identity_model({.loss = "mse"})
        .fit(Dataset::from_arrays(rows, rows).batch(2),
             {.steps_per_epoch = 1, .model_dir = folder / "run", .verbose = 0});
  };
  start(x);
  start(x.clone());
  // Between the first two of the samples that describe the array.
  x.data<float>()[(1 << 14) + 10] = 1;
  EXPECT_THAT(error_of([&] { start(x); }), HasSubstr("the contents of the data"));
}

struct EpochCounter : Callback {
  explicit EpochCounter(std::string its_name) : name(std::move(its_name)) {}
  void on_epoch_end(int /*epoch*/, Logs& /*logs*/) override { ++epochs; }
  void on_checkpoint(Checkpoint& checkpoint) override { checkpoint.keep("epochs", epochs); }
  std::string checkpoint_name() const override { return name; }

  std::string name;
  int epochs = 0;
};

TEST(Resuming, GivesEachCallbackItsOwnStateOrSaysThatItIsDropped) {
  const TemporaryFolder folder;
  const auto start = [&](int epochs, const std::vector<CallbackRef>& callbacks) {
    const Warnings warnings;
    small_model().fit(
        small_batches(4),
        {.epochs = epochs, .callbacks = callbacks, .model_dir = folder / "run", .verbose = 0});
    return warnings.messages;
  };
  start(2, {EpochCounter("old"), EarlyStopping({.monitor = "loss", .patience = 9})});
  EpochCounter added("added");
  EpochCounter old("old");
  EXPECT_THAT(start(3, {added, EarlyStopping({.monitor = "loss", .patience = 8}), old}), IsEmpty());
  EXPECT_EQ(added.epochs, 1);
  EXPECT_EQ(old.epochs, 3);
  EXPECT_THAT(start(4, {added, old}),
              ElementsAre(AllOf(HasSubstr("EarlyStopping of loss"), HasSubstr("dropped"))));
}

TEST(Saving, SaysWhenAModelCheckpointSavesNothing) {
  const TemporaryFolder folder;
  const Warnings warnings;
  small_model().fit(
      small_batches(4),
      {.validation_data = small_batches(2),
       .validation_freq = 2,
       .callbacks = {ModelCheckpoint(folder / "{val_loss}.keras"),
                     ModelCheckpoint(folder / "best.keras", {.save_best_only = true})},
       .verbose = 0});
  EXPECT_THAT(warnings.messages,
              ElementsAre(HasSubstr("skips epoch 1"), HasSubstr("has not saved")));
}

TEST(Saving, KeepsNotesAndAFilesPermissions) {
  const TemporaryFolder folder;
  Model model = small_model();
  model.set_notes(Config::object({{"by", "Zoë"}}));
  for (const char* name : {"m.keras", "m.h5"}) {
    constexpr auto kPrivate =
        std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;
    write_file(folder / name, "");
    std::filesystem::permissions(folder / name, kPrivate);
    model.save(folder / name);
    EXPECT_EQ(load_model(folder / name).notes(), model.notes());
    EXPECT_EQ(std::filesystem::status(folder / name).permissions(), kPrivate);
  }
}

TEST(Saving, AZipMayPassFourGibibytes) {
  const SharedFile block = file_of_bytes(std::string(1 << 20, 'x'));
  const auto large = std::make_shared<JoinedFile>();
  for (int i = 0; i <= 4 << 10; ++i) large->add(block);
  const ZipReader archive(zip_of({{"large", large}, {"after", file_of_bytes("text")}}));
  EXPECT_EQ(archive.open("large")->most_remaining(), large->size());
  EXPECT_EQ(archive.open("large")->read_text(2), "xx");
  EXPECT_EQ(archive.read("after"), "text");
}

}  // namespace
}  // namespace lockstep
