#include "data/readers/tfrecord.h"

#include <map>

#include "backend/cpu/cpu_device.h"
#include "core/fail.h"
#include "data/readers/example.h"
#include "data/readers/file_rows.h"
#include "data/readers/record_file.h"
#include "data/readers/splits.h"
#include "data/source.h"

namespace lockstep {
namespace {

struct ExampleFile {
  std::string path;
  std::shared_ptr<const Labelled<Feature>> features;
  int threads = 1;

  template <class Action>
  auto at_record(int64_t index, const Action& action) const {
    return naming_record(path, index, action);
  }
};

/// Stays as it was stored while it waits in a shuffle, and is never parsed by other hosts.
struct StoredExample : LazyRows {
  Element read(int64_t row) const override {
    return file->at_record(row, [&] { return parse_example(bytes, *file->features); });
  }
  int concurrency() const override { return file->threads; }

  std::shared_ptr<const ExampleFile> file;
  std::string bytes;
};

class ExampleReader : public Reader {
 public:
  explicit ExampleReader(std::shared_ptr<const ExampleFile> file) : file_(std::move(file)) {}

  bool next(Item& item) override {
    const auto example = std::make_shared<StoredExample>();
    if (!file_->at_record(index_, [&] { return records().read(example->bytes); })) return false;
    example->file = file_;
    item = {.row = index_++, .lazy = example};
    return true;
  }
  int64_t skip(int64_t count) override {
    int64_t skipped = 0;
    for (; skipped < count && file_->at_record(index_, [&] { return records().skip(); }); ++index_)
      ++skipped;
    return skipped;
  }

 private:
  RecordFile& records() {
    if (!records_) records_ = std::make_unique<RecordFile>(file_->path);
    return *records_;
  }

  std::shared_ptr<const ExampleFile> file_;
  std::unique_ptr<RecordFile> records_;
  int64_t index_ = 0;
};

class ExampleSource : public Dataset::Source {
 public:
  explicit ExampleSource(ExampleFile file)
      : file_(std::make_shared<ExampleFile>(std::move(file))) {}

  ReaderPointer open(const Pass& /*pass*/) const override {
    return std::make_unique<ExampleReader>(file_);
  }
  int64_t size() const override { return Dataset::kUnknownSize; }
  // ExampleShards describes all the files at once.
  void describe(Recipe& /*recipe*/) const override {}

 private:
  std::shared_ptr<const ExampleFile> file_;
};

class ExampleShards : public Transform {
 public:
  ExampleShards(Dataset interleaved, std::vector<std::string> paths, std::string features)
      : Transform(std::move(interleaved)),
        paths_(std::move(paths)),
        features_(std::move(features)) {}

  ReaderPointer open(const Pass& pass) const override { return source_of(upstream_).open(pass); }

  // Of many files, a few are sampled, since each costs some requests in a bucket.
  void describe(Recipe& recipe) const override {
    constexpr int64_t kMostSampled = 16;
    const int64_t count = std::ssize(paths_);
    const int64_t sampled = std::min(count, kMostSampled);
    Digest digest;
    for (int64_t i = 0; i < sampled; ++i) {
      const std::string& path = paths_[i * (count - 1) / std::max<int64_t>(sampled - 1, 1)];
      with_context("cannot read " + path, [&] {
        const std::unique_ptr<RandomFile> file = open_random(path);
        add_file(digest, *file, (1 << 20) / sampled);
        recipe.replays = recipe.replays || looks_compressed(read_prefix(*file, 12));
      });
    }
    recipe.add("TFRecords of " + features_, text("in {} files, {}", count, digest.text()));
    recipe.contents.emplace_back([this](Digest& whole) { whole.add_files(paths_); });
    Transform::describe(recipe);
  }

 private:
  std::vector<std::string> paths_;
  std::string features_;
};

/// Training on a whole folder of training and test shards would spoil the test.
void expect_one_split(const std::string& folder, const std::vector<std::string>& paths) {
  std::map<std::set<std::string>, std::string> first_of_split;
  for (const std::string& path : paths) {
    const std::string name = path.substr(path.rfind('/') + 1);
    if (!split_words(name).empty()) first_of_split.emplace(split_words(name), name);
  }
  std::vector<std::string> names;
  for (const auto& [words, name] : first_of_split) names.push_back(name);
  require(names.size() < 2,
          "{} mixes parts of a data set: {}. Choose one with a quoted pattern, such as '{}*train*'",
          folder, join(names), folder);
}

template <class Read>
std::vector<std::string> read_first_example(const std::string& pattern, const Read& read) {
  std::string record;
  for (const std::string& path : record_files(pattern)) {
    if (naming_record(path, 0, [&] { return RecordFile(path).read(record); }))
      return naming_record(path, 0, [&] { return read(record); });
  }
  fail("the data is empty: {} holds no records", pattern);
}

}  // namespace

std::vector<std::string> record_files(const std::string& pattern) {
  std::vector<std::string> paths = match_files(pattern);
  if (!paths.empty()) return paths;
  const std::string folder = pattern + (pattern.ends_with('/') ? "" : "/");
  paths = match_files(folder + "*.tfrec*");
  require(!paths.empty(), "no TFRecord file matches {}", pattern);
  expect_one_split(folder, paths);
  return paths;
}

int parsing_threads(const Labelled<Feature>& features) {
  bool has_images = false;
  features.for_each([&](const Feature& feature) {
    has_images = has_images || (feature.shape.rank() == 3 && !feature.dtype);
  });
  return has_images ? cpu_core_count() : 1;
}

Dataset read_tfrecords(const std::string& pattern, const Labelled<Feature>& features,
                       const InterleaveOptions& files) {
  require(!features.x.empty(), "read_tfrecords needs a feature for x");
  std::string description;
  features.for_each(
      [&](const Feature& feature) { description += text("{} {}, ", feature.name, feature.shape); });
  const auto shared = std::make_shared<const Labelled<Feature>>(features);
  const int threads = parsing_threads(features);
  const std::vector<std::string> paths = record_files(pattern);
  std::vector<Dataset> parts;
  for (const std::string& path : paths)
    parts.push_back(
        dataset_of(std::make_shared<ExampleSource>(ExampleFile{path, shared, threads})));
  return dataset_of(
      std::make_shared<ExampleShards>(Dataset::interleave(parts, files), paths, description));
}

std::vector<std::string> tfrecord_features(const std::string& pattern) {
  return read_first_example(pattern, example_features);
}

std::vector<std::string> tfrecord_raw_features(const std::string& pattern) {
  return read_first_example(pattern, raw_example_features);
}

}  // namespace lockstep
