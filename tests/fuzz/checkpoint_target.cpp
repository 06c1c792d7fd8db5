#include <unistd.h>

#include <filesystem>

#include "core/fail.h"
#include "formats/checkpoint_file.h"
#include "fuzz/targets.h"
#include "io/crc32c.h"
#include "lockstep/lockstep.h"

// Resumes a real run from the bytes, so that what `fit` and the callbacks restore is tried too.
namespace lockstep::fuzz {
namespace {

struct RunFolder {
  std::string path = std::filesystem::temp_directory_path() / text("lockstep-fuzz-{}", ::getpid());
  std::string checkpoint = path + "/checkpoints/step-000000003.ckpt";

  ~RunFolder() { std::filesystem::remove_all(path); }
};

/// Throws an Error after so many steps.
void train_in(const RunFolder& folder, int steps) {
  set_random_seed(0);
  Model model(Sequential({Input({2}), Dropout({.rate = 0.5}), Dense({.units = 1})}));
  model.compile(
      {.optimizer = SGD({.momentum = 0.5}), .loss = "mse", .strategy = Strategy::on("reference")});
  LambdaCallback stopper(
      {.on_train_batch_end = [&](const Steps&, const Logs&) { require(--steps > 0, "enough"); }});
  model.fit(random_normal({5, 2}, 1), random_normal({5, 1}, 2),
            {.batch_size = 2,
             .epochs = 3,
             .validation_split = 0.2,
             .callbacks = {stopper, EarlyStopping({.patience = 9, .restore_best_weights = true}),
                           ReduceLROnPlateau(), CSVLogger(folder.path + "/log.csv")},
             .model_dir = folder.path,
             .checkpoint_every = 3,
             .verbose = 0});
}

void resume_from(const std::string& bytes) {
  require(!checkpoint_damage(BorrowedBytes(bytes)), "it is damaged");
  const RunFolder folder;
  write_file(folder.checkpoint, bytes);
  train_in(folder, 2);
}

std::string first_checkpoint() {
  const RunFolder folder;
  try {
    train_in(folder, 4);
  } catch (const Error&) {
    return read_file(folder.checkpoint);
  }
  std::abort();
}

std::string mutate_checkpoint(const std::string& bytes, Random& random) {
  static const std::string first = first_checkpoint();
  if (!bytes.starts_with(first.substr(0, 8)) || bytes.size() < 32) return first;
  if (random() % 3 == 0) {
    // The checksum is at byte 8, and covers all that follows it.
    std::string changed = mutate_in_place(bytes, random);
    const uint32_t checksum = crc32c(changed.substr(12));
    return changed.replace(8, 4, reinterpret_cast<const char*>(&checksum), 4);
  }
  CheckpointFile file = decode_checkpoint(file_of_bytes(bytes));
  file.values = Config::parse(mutate_json(file.values.dump(), random));
  return read_prefix(*encode_checkpoint(file), SIZE_MAX);
}

}  // namespace

const Target kCheckpoint{"checkpoint", resume_from, mutate_checkpoint};

}  // namespace lockstep::fuzz
