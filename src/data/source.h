#pragma once

#include <atomic>

#include "core/internals.h"
#include "core/numbers.h"
#include "core/rows.h"
#include "lockstep/dataset.h"

namespace lockstep {

/// Rows that are read or decoded only when needed, in any order and from any thread.
class LazyRows {
 public:
  virtual ~LazyRows() = default;
  virtual Element read(int64_t row) const = 0;
  /// How many rows are worth reading at once.
  virtual int concurrency() const { return 1; }
};

/// An element, or a row of one. Rows are copied only when a batch gathers them, so shuffling and
/// skipping move no data.
struct Item {
  std::shared_ptr<const Element> whole{};
  int64_t row = -1;
  /// If positive, this is a batch of so many rows, which holds only those of this host.
  int64_t global_rows = 0;
  /// Stands in for `whole` until `load`.
  std::shared_ptr<const LazyRows> lazy{};

  static Item of(Element element);
  bool defined() const { return whole || lazy; }
  int concurrency() const { return lazy ? lazy->concurrency() : 1; }
  void load();
  Element element() const;
};

/// Evenly spaced rows of some arrays, or of lazy rows.
struct RowRange {
  Item first;
  int64_t count = 0;
  int64_t step = 1;

  Item at(int64_t index) const;
};

/// Rows of some arrays, in any order.
struct Picks {
  std::shared_ptr<const Element> whole;
  std::shared_ptr<const std::vector<int64_t>> places;
};

struct Pass {
  uint64_t number = 0;
  /// A look at the start, which must take nothing from a source that cannot start again.
  bool peeking = false;
  /// Lets the last `batch` of a pipeline leave out the rows of other hosts.
  ReplicaLayout layout{};

  Pass of_whole_batches() const { return {number, peeking, {}}; }
};

class Digest;
/// Adds all the data of a source.
using AddContents = std::function<void(Digest&)>;

/// What a checkpoint must know of a dataset to resume it.
struct Recipe {
  /// A text for each stage that decides which rows come in which order, upstream first. They are
  /// equal from run to run and on every host.
  std::vector<std::string> stages;
  /// One for each source whose stage sees only samples of its data.
  std::vector<AddContents> contents;
  /// The keys that shuffles took from `set_random_seed`. A resume overwrites them.
  std::vector<std::atomic<uint64_t>*> drawn_keys;
  /// Skipping has to produce the elements and drop them.
  bool replays = false;
  /// A generator that cannot start again.
  bool one_shot = false;
  /// Set while the stages above a `per_host` are described.
  bool in_host_share = false;

  /// `detail` is left out where it may differ between hosts.
  void add(const std::string& stage, const std::string& detail = {}) {
    stages.push_back(in_host_share ? stage : stage + detail);
  }
};

/// What can be relied on when a pass is opened. Each promises more than the one before.
enum class Passes : std::uint8_t { Unrepeatable, Repeatable, OfEqualLength };

class Dataset::Reader {
 public:
  virtual ~Reader() = default;
  /// False at the end, and on every call after that.
  virtual bool next(Item& item) = 0;
  /// As `count` calls of `next`. Returns how many elements it passed.
  virtual int64_t skip(int64_t count);
  /// A short cut for rows in memory: passes the next `count` elements, and says where their rows
  /// are. False, and reads nothing, unless it can.
  virtual bool pick_rows(int64_t /*count*/, Picks& /*picks*/) { return false; }
  /// The elements before the end, or before a smaller batch, if it knows.
  virtual std::optional<int64_t> alike_left() const { return std::nullopt; }
};

class Dataset::Source {
 public:
  virtual ~Source() = default;
  /// The reader does not need its source to stay alive.
  virtual std::unique_ptr<Reader> open(const Pass& pass) const = 0;
  virtual int64_t size() const = 0;
  virtual void describe(Recipe& recipe) const = 0;
  virtual Passes passes() const { return Passes::OfEqualLength; }
  /// Whether the first axis is that of batches which may fall short.
  virtual bool has_short_batches() const { return false; }
  virtual bool is_per_host() const { return false; }
  /// The rows that it yields in order, if it is as simple as that.
  virtual std::optional<RowRange> plain_rows() const { return std::nullopt; }

  /// Kept by `digest_of_contents`.
  mutable std::string contents_digest;
};

inline const Dataset::Source& source_of(const Dataset& data) { return Internals::source(data); }
inline Dataset dataset_of(std::shared_ptr<const Dataset::Source> source) {
  return Internals::make<Dataset>(std::move(source));
}

using Reader = Dataset::Reader;
using ReaderPointer = std::unique_ptr<Reader>;

/// A stage that reads another dataset.
class Transform : public Dataset::Source {
 public:
  explicit Transform(Dataset upstream) : upstream_(std::move(upstream)) {}
  int64_t size() const override { return upstream_.size(); }
  void describe(Recipe& recipe) const override { source_of(upstream_).describe(recipe); }
  Passes passes() const override { return source_of(upstream_).passes(); }
  bool has_short_batches() const override { return source_of(upstream_).has_short_batches(); }
  bool is_per_host() const override { return source_of(upstream_).is_per_host(); }

 protected:
  Dataset upstream_;
};

/// Reads rows in their own order, or in the random one of `shuffle_key`.
ReaderPointer read_rows(RowRange rows, std::optional<uint64_t> shuffle_key = {});

/// A dataset of rows. `detail` follows `kind` in its recipe, and is asked for only then.
Dataset dataset_of_rows(RowRange rows, std::string kind, std::function<std::string()> detail,
                        AddContents contents = {});

/// Throws unless every array has the same number of rows, and returns that.
int64_t count_rows(const Element& element);

}  // namespace lockstep
