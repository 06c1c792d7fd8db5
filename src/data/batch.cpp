#include "core/fail.h"
#include "data/gather.h"

namespace lockstep {
namespace {

/// The rows of a batch that one host holds.
struct OwnRows {
  OwnRows(const ReplicaLayout& layout, int64_t rows)
      : first(std::min(layout.first_row(rows), rows - 1)),
        count(std::min(layout.row_count(rows), rows - first)),
        // A batch of one row is not split.
        padded(rows > 1 ? layout.row_count(rows) : count),
        global(rows > 1 ? rows : 0) {}

  Item gather(std::span<Item> own) const {
    load_items(own);
    std::vector<Item> rows(own.begin(), own.end());
    rows.resize(padded, own.back());
    Item batch = gather_batch(rows);
    batch.global_rows = global;
    return batch;
  }

  int64_t first;
  int64_t count;
  int64_t padded;
  int64_t global;
};

/// Reads this host's rows of each batch and skips the others, for which it must know how many
/// remain.
class OwnRowsReader : public Reader {
 public:
  OwnRowsReader(ReaderPointer upstream, int64_t rows, int64_t size, Pass pass)
      : upstream_(std::move(upstream)), remaining_(rows), size_(size), pass_(pass) {}

  bool next(Item& item) override {
    const int64_t rows = std::min(size_, remaining_);
    if (rows == 0) return false;
    remaining_ -= rows;
    const OwnRows own(pass_.layout, rows);
    upstream_->skip(own.first);
    const std::span<Item> found = read_items(*upstream_, own.count, items_);
    if (std::ssize(found) < own.count) return false;
    upstream_->skip(rows - own.first - own.count);
    item = own.gather(found);
    return true;
  }

  int64_t skip(int64_t count) override {
    const int64_t rows = upstream_->skip(count > remaining_ / size_ ? remaining_ : count * size_);
    remaining_ -= rows;
    return count_batches(rows, size_, false);
  }

 private:
  ReaderPointer upstream_;
  int64_t remaining_;
  int64_t size_;
  Pass pass_;
  std::vector<Item> items_;
};

class BatchReader : public Reader {
 public:
  BatchReader(ReaderPointer upstream, int64_t size, bool drop_remainder, Pass pass)
      : upstream_(std::move(upstream)), size_(size), drop_remainder_(drop_remainder), pass_(pass) {}

  bool next(Item& item) override {
    const std::span<Item> rows = read_items(*upstream_, size_, items_);
    has_rows_ = !rows.empty() && rows.front().row >= 0 && std::ssize(rows) == size_;
    if (rows.empty() || (drop_remainder_ && std::ssize(rows) < size_)) return false;
    if (pass_.layout.hosts() == 1) {
      item = gather_batch(rows);
    } else {
      const OwnRows own(pass_.layout, std::ssize(rows));
      item = own.gather(rows.subspan(own.first, own.count));
    }
    return true;
  }

  bool pick_rows(int64_t count, Picks& picks) override {
    return pass_.layout.hosts() == 1 && has_rows_ && upstream_->pick_rows(count * size_, picks);
  }

  std::optional<int64_t> alike_left() const override {
    const std::optional<int64_t> rows = upstream_->alike_left();
    return rows ? std::optional(*rows / size_) : std::nullopt;
  }

  int64_t skip(int64_t count) override {
    return skip_batches(*upstream_, count, size_, drop_remainder_);
  }

 private:
  ReaderPointer upstream_;
  int64_t size_;
  bool drop_remainder_;
  /// Whether the last batch was a whole one, of rows rather than of other batches.
  bool has_rows_ = false;
  Pass pass_;
  std::vector<Item> items_;
};

class Batching : public Transform {
 public:
  Batching(Dataset upstream, int64_t size, bool drop_remainder)
      : Transform(std::move(upstream)), size_(size), drop_remainder_(drop_remainder) {}

  ReaderPointer open(const Pass& pass) const override {
    ReaderPointer rows = source_of(upstream_).open(pass.of_whole_batches());
    const int64_t count = upstream_.size() == Dataset::kInfinite ? INT64_MAX : upstream_.size();
    if (pass.layout.hosts() == 1 || count < 0)
      return std::make_unique<BatchReader>(std::move(rows), size_, drop_remainder_, pass);
    return std::make_unique<OwnRowsReader>(
        std::move(rows), drop_remainder_ ? count / size_ * size_ : count, size_, pass);
  }
  int64_t size() const override { return count_batches(upstream_.size(), size_, drop_remainder_); }
  void describe(Recipe& recipe) const override {
    Transform::describe(recipe);
    recipe.add(text("batch of {}{}", size_, drop_remainder_ ? ", whole ones only" : ""));
  }
  bool has_short_batches() const override { return !drop_remainder_; }

 private:
  int64_t size_;
  bool drop_remainder_;
};

}  // namespace

Dataset Dataset::batch(int64_t size, const BatchOptions& options) const {
  require(size > 0, "the batch size must be positive, got {}", size);
  return dataset_of(std::make_shared<Batching>(*this, size, options.drop_remainder));
}

}  // namespace lockstep
