#pragma once

#include "core/rows.h"
#include "lockstep/dataset.h"

namespace lockstep {

/// An element, or a row of one. Rows are copied only when a batch gathers them, so shuffling and
/// skipping move no data.
struct Item {
  std::shared_ptr<const Element> whole;
  int64_t row = -1;
  /// If positive, this is a batch of so many rows, which holds only those of this host.
  int64_t global_rows = 0;

  static Item of(Element element);
  Element element() const;
};

struct Pass {
  uint64_t number = 0;
  /// A look at the start, which must take nothing from a source that cannot start again.
  bool peeking = false;
  /// Lets the last `batch` of a pipeline leave out the rows of other hosts.
  ReplicaLayout layout{};

  Pass of_whole_batches() const { return {number, peeking}; }
};

class Dataset::Reader {
 public:
  virtual ~Reader() = default;
  /// False at the end, and on every call after that.
  virtual bool next(Item& item) = 0;
  virtual int64_t skip(int64_t count);
};

class Dataset::Source {
 public:
  virtual ~Source() = default;
  /// The reader does not need its source to stay alive.
  virtual std::unique_ptr<Reader> open(const Pass& pass) const = 0;
  virtual int64_t size() const = 0;
  /// Whether the first axis is that of batches which may fall short.
  virtual bool has_short_batches() const { return false; }
  virtual bool is_per_host() const { return false; }
  /// The arrays whose rows it yields in order, if it is as simple as that.
  virtual std::shared_ptr<const Element> plain_rows() const { return nullptr; }
};

using Reader = Dataset::Reader;
using ReaderPointer = std::unique_ptr<Reader>;

/// A stage that reads another dataset.
class Transform : public Dataset::Source {
 public:
  explicit Transform(Dataset upstream) : upstream_(std::move(upstream)) {}
  int64_t size() const override { return upstream_.size(); }
  bool has_short_batches() const override { return upstream_.source().has_short_batches(); }
  bool is_per_host() const override { return upstream_.source().is_per_host(); }

 protected:
  Dataset upstream_;
};

/// Reads the rows of some arrays in the given order, or in their own if it is empty.
ReaderPointer read_rows(std::shared_ptr<const Element> arrays, std::vector<uint32_t> order);

/// Throws unless every array has the same number of rows, and returns that.
int64_t count_rows(const Element& element);

}  // namespace lockstep
