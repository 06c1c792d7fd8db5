// A run for tests to kill, with a pipeline that reads ahead: long_run FOLDER

#include <iostream>

#include "lockstep/lockstep.h"

namespace ls = lockstep;

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : "";
  ls::Sequential model({ls::Input({16}), ls::Dense({.units = 64, .activation = "relu"}),
                        ls::BatchNormalization(), ls::Dropout({.rate = 0.2}),
                        ls::Dense({.units = 1})});
  model.compile({.optimizer = ls::Adam({.learning_rate = 0.003}),
                 .loss = "mse",
                 .strategy = ls::Strategy::on("cpu", {.threads = 1})});
  const auto rows =
      ls::Dataset::from_arrays(ls::random_normal({1003, 16}, 1), ls::random_normal({1003, 1}, 2));
  const auto copy = [](const ls::Element& batch) { return batch; };
  const ls::History history = model.fit(
      rows.skip(200).repeat().shuffle(100).batch(16).map(copy, {.threads = 2}).prefetch(),
      {.epochs = 100,
       .steps_per_epoch = 70,
       .validation_data = rows.take(200).batch(64),
       .callbacks = {ls::EarlyStopping({.patience = 7, .restore_best_weights = true}),
                     ls::ModelCheckpoint(folder + "/best.keras", {.save_best_only = true}),
                     ls::CSVLogger(folder + "/log.csv"), ls::PlotCurves(folder + "/curves.svg")},
       .model_dir = folder,
       .checkpoint_every = 17});
  model.save(folder + "/model.keras");
  ls::write_file(folder + "/history.json", history.to_json());
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
