#include <unistd.h>

#include <cstring>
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
  // Large enough for a file of frozen weights, to which the checkpoint then refers.
  const Layer table =
      Embedding({.input_dim = 1 << 14, .output_dim = 1, .embeddings_initializer = "ones"});
  table.set_trainable(false);
  Model model(Sequential({Input({2}, {.dtype = DType::Int32}), table, Flatten(),
                          Dropout({.rate = 0.5}), Dense({.units = 1})}));
  model.compile(
      {.optimizer = SGD({.momentum = 0.5}), .loss = "mse", .strategy = Strategy::on("reference")});
  LambdaCallback stopper(
      {.on_train_batch_end = [&](const Steps&, const Logs&) { require(--steps > 0, "enough"); }});
  model.fit(Array::zeros({5, 2}, DType::Int32), random_normal({5, 1}, 2),
            {.batch_size = 2,
             .epochs = 3,
             .validation_split = 0.2,
             .callbacks = {stopper, EarlyStopping({.patience = 9, .restore_best_weights = true}),
                           ReduceLROnPlateau(), CSVLogger(folder.path + "/log.csv")},
             .model_dir = folder.path,
             .checkpoint_every = 3,
             .verbose = 0});
}

struct FirstRun {
  std::string checkpoint;
  std::string frozen_path;
  std::string frozen_weights;
};

const FirstRun& first_run() {
  static const FirstRun run = [] {
    const RunFolder folder;
    try {
      train_in(folder, 4);
    } catch (const Error&) {
      const std::string frozen = match_files(folder.path + "/checkpoints/frozen-*").at(0);
      return FirstRun{read_file(folder.checkpoint), frozen, read_file(frozen)};
    }
    std::abort();
  }();
  return run;
}

void resume_from(const std::string& bytes) {
  require(!checkpoint_damage(BorrowedBytes(bytes)), "it is damaged");
  const FirstRun& first = first_run();
  const RunFolder folder;
  write_file(folder.checkpoint, bytes);
  write_file(first.frozen_path, first.frozen_weights);
  train_in(folder, 2);
}

// Where the fields of the envelope are.
constexpr size_t kChecksumAt = 8;
constexpr size_t kFileSizeAt = 16;
constexpr size_t kJsonSizeAt = 24;
constexpr size_t kJsonAt = 32;

template <class Number>
void put_number(std::string& bytes, size_t offset, Number number) {
  std::memcpy(&bytes[offset], &number, sizeof(number));
}

std::string mutate_checkpoint(const std::string& bytes, Random& random) {
  const std::string& first = first_run().checkpoint;
  if (!bytes.starts_with(first.substr(0, kChecksumAt)) || bytes.size() < kJsonAt) return first;
  std::string changed = bytes;
  if (random() % 3 == 0) {
    changed = mutate_in_place(bytes, random);
  } else {
    uint64_t json_size = 0;
    std::memcpy(&json_size, &bytes[kJsonSizeAt], sizeof(json_size));
    const std::string json = mutate_json(bytes.substr(kJsonAt, json_size), random);
    changed.replace(kJsonAt, json_size, json);
    put_number<uint64_t>(changed, kJsonSizeAt, json.size());
    put_number<uint64_t>(changed, kFileSizeAt, changed.size());
  }
  put_number(changed, kChecksumAt, crc32c(changed.substr(kChecksumAt + sizeof(uint32_t))));
  return changed;
}

}  // namespace

const Target kCheckpoint{"checkpoint", resume_from, mutate_checkpoint};

}  // namespace lockstep::fuzz
