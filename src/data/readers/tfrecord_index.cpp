#include "backend/cpu/cpu_device.h"
#include "data/gather.h"
#include "data/readers/example.h"
#include "data/readers/record_file.h"
#include "data/readers/tfrecord.h"
#include "io/scratch_file.h"

// TFRecords in any order.
namespace lockstep {
namespace {

class IndexedExamples : public LazyRows {
 public:
  IndexedExamples(const std::vector<std::string>& paths, Labelled<Feature> features)
      : features_(std::move(features)), threads_(parsing_threads(features_)) {
    for (const std::string& path : paths) add_shard(path);
    const auto check = [&](int64_t row) { return with_record(row, check_example_images); };
    if (count() > 0 && check(0)) for_each_index(count(), cpu_core_count(), check);
  }

  int64_t count() const { return static_cast<int64_t>(places_.size() / sizeof(Place)); }
  Element read(int64_t row) const override { return with_record(row, parse_example); }
  int concurrency() const override { return threads_; }

 private:
  struct Shard {
    std::string path;
    int64_t first_row = 0;
    bool is_copied = false;
    /// Of the first shards only, since a process may have few files open.
    std::shared_ptr<const RandomFile> file{};
  };
  struct Place {
    uint64_t offset;
    uint32_t size;
    uint32_t shard;
  };

  // A compressed file cannot seek, and in a bucket each record would be a request.
  void add_shard(const std::string& path) {
    constexpr size_t kMostOpenFiles = 128;
    RecordFile records = naming_record(path, 0, [&] { return RecordFile(path); });
    Shard shard{path, count(), records.is_compressed() || !is_local(path)};
    if (!shard.is_copied && shards_.size() < kMostOpenFiles)
      shard.file = naming_record(path, 0, [&] { return open_random(path); });
    const auto offset = [&] { return shard.is_copied ? copies_.size() : records.offset(); };
    std::string record;
    const auto pass_record = [&] {
      return shard.is_copied ? records.read(record) : records.skip();
    };
    for (uint64_t start = offset(); naming_record(path, count() - shard.first_row, pass_record);
         start = offset()) {
      if (shard.is_copied) copy(record);
      const Place place{start, static_cast<uint32_t>(offset() - start),
                        static_cast<uint32_t>(shards_.size())};
      places_.append(&place, sizeof place);
    }
    shards_.push_back(std::move(shard));
  }

  void copy(const std::string& record) {
    try {
      copies_.append(record.data(), record.size());
    } catch (const Error& error) {
      fail("{}, or read the TFRecords as a stream, without a copy (--shuffle-buffer)",
           error.what());
    }
  }

  template <class Result>
  Result with_record(int64_t row, Result (*use)(std::string_view, const Labelled<Feature>&)) const {
    Place place{};
    places_.read_at(row * sizeof place, &place, sizeof place);
    const Shard& shard = shards_[place.shard];
    return naming_record(shard.path, row - shard.first_row, [&] {
      std::string bytes(place.size, '\0');
      if (shard.is_copied) {
        copies_.read_at(place.offset, bytes.data(), bytes.size());
        return use(bytes, features_);
      }
      const std::shared_ptr<const RandomFile> file =
          shard.file ? shard.file : std::shared_ptr<const RandomFile>(open_random(shard.path));
      file->read_at(place.offset, bytes.data(), bytes.size());
      return use(record_content(bytes), features_);
    });
  }

  Labelled<Feature> features_;
  int threads_;
  std::vector<Shard> shards_;
  ScratchFile places_;
  ScratchFile copies_;
};

/// It gives the elements of the stream in the same order, so a checkpoint knows it as that.
class IndexedRecords : public Transform {
 public:
  IndexedRecords(Dataset stream, RowRange rows)
      : Transform(std::move(stream)), rows_(std::move(rows)) {}

  ReaderPointer open(const Pass& /*pass*/) const override { return read_rows(rows_); }
  int64_t size() const override { return rows_.count; }
  std::optional<RowRange> plain_rows() const override { return rows_; }
  void describe(Recipe& recipe) const override {
    const bool replays = recipe.replays;
    Transform::describe(recipe);
    recipe.replays = replays;
  }

 private:
  RowRange rows_;
};

}  // namespace

Dataset index_tfrecords(const std::string& pattern, const Labelled<Feature>& features) {
  const Dataset stream = read_tfrecords(pattern, features);
  const auto examples = std::make_shared<IndexedExamples>(record_files(pattern), features);
  return dataset_of(std::make_shared<IndexedRecords>(
      stream, RowRange{Item{.row = 0, .lazy = examples}, examples->count()}));
}

}  // namespace lockstep
