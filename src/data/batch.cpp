#include <span>

#include "core/fail.h"
#include "data/source.h"

namespace lockstep {
namespace {

using Role = Arrays Element::*;

std::span<const int64_t> example_shape(const Item& item, const Array& array) {
  return std::span(array.shape()).subspan(item.row < 0 ? 0 : 1);
}

Array gather_rows(std::span<const Item> items, Role role, size_t index) {
  const Array& first = (items[0].whole.get()->*role)[index];
  const auto example = example_shape(items[0], first);
  Shape shape(example.size() + 1, std::ssize(items));
  std::copy(example.begin(), example.end(), shape.begin() + 1);
  Array batch = Array::uninitialized(shape, first.dtype());
  const size_t row_bytes = batch.byte_size() / items.size();
  // Shuffled rows are far apart, so ask for them all before waiting for the first.
  for (const Item& item : items) {
    if (item.whole != items[0].whole || item.row < 0) break;
    __builtin_prefetch(first.bytes() + item.row * row_bytes);
    __builtin_prefetch(first.bytes() + (item.row + 1) * row_bytes - 1);
  }
  std::byte* out = batch.bytes();
  for (const Item& item : items) {
    const Array* source = &first;
    if (item.whole != items[0].whole) {
      const Arrays& group = item.whole.get()->*role;
      require(group.size() == (items[0].whole.get()->*role).size(),
              "batch: the elements hold different numbers of arrays");
      source = &group[index];
      const auto other = example_shape(item, *source);
      if (source->dtype() != first.dtype() ||
          !std::equal(example.begin(), example.end(), other.begin(), other.end())) {
        fail("batch: the elements differ: one is {} {}, another {} {}", first.dtype(),
             Shape(example.begin(), example.end()), source->dtype(),
             Shape(other.begin(), other.end()));
      }
    }
    out = std::copy_n(source->bytes() + std::max<int64_t>(item.row, 0) * row_bytes, row_bytes, out);
  }
  return batch;
}

Arrays gather_role(std::span<const Item> items, Role role) {
  size_t index = 0;
  return (items[0].whole.get()->*role).map([&](const Array&) {
    return gather_rows(items, role, index++);
  });
}

Item gather_batch(std::span<const Item> rows) {
  return {std::make_shared<Element>(Element{gather_role(rows, &Element::x),
                                            gather_role(rows, &Element::y),
                                            gather_role(rows, &Element::sample_weight)})};
}

/// Reads this host's rows of each batch and skips the others, for which it must know how many
/// remain.
class OwnRowsReader : public Reader {
 public:
  OwnRowsReader(ReaderPointer upstream, int64_t rows, int64_t size, const ReplicaLayout& layout)
      : upstream_(std::move(upstream)), remaining_(rows), size_(size), layout_(layout) {}

  bool next(Item& item) override {
    const int64_t rows = std::min(size_, remaining_);
    if (rows == 0) return false;
    remaining_ -= rows;
    const int64_t first = std::min(layout_.first_row(rows), rows - 1);
    std::vector<Item> own(std::min(layout_.row_count(rows), rows - first));
    upstream_->skip(first);
    for (Item& row : own) {
      if (!upstream_->next(row)) return false;
    }
    upstream_->skip(rows - first - std::ssize(own));
    // A batch of one row is not split.
    if (rows > 1) own.resize(layout_.row_count(rows), own.back());
    item = gather_batch(own);
    item.global_rows = rows > 1 ? rows : 0;
    return true;
  }

 private:
  ReaderPointer upstream_;
  int64_t remaining_;
  int64_t size_;
  ReplicaLayout layout_;
};

class BatchReader : public Reader {
 public:
  BatchReader(ReaderPointer upstream, int64_t size, bool drop_remainder)
      : upstream_(std::move(upstream)), size_(size), drop_remainder_(drop_remainder) {}

  bool next(Item& item) override {
    int64_t count = 0;
    for (; count < size_; ++count) {
      if (count == std::ssize(items_)) items_.emplace_back();
      if (!upstream_->next(items_[count])) break;
    }
    if (count == 0 || (drop_remainder_ && count < size_)) return false;
    item = gather_batch(std::span(items_).first(count));
    return true;
  }

  int64_t skip(int64_t count) override {
    const int64_t rows = upstream_->skip(std::min(count, INT64_MAX / 2 / size_) * size_);
    return drop_remainder_ ? rows / size_ : ceil_div(rows, size_);
  }

 private:
  ReaderPointer upstream_;
  int64_t size_;
  bool drop_remainder_;
  std::vector<Item> items_;
};

class Batching : public Transform {
 public:
  Batching(Dataset upstream, int64_t size, bool drop_remainder)
      : Transform(std::move(upstream)), size_(size), drop_remainder_(drop_remainder) {}

  ReaderPointer open(const Pass& pass) const override {
    ReaderPointer rows = upstream_.source().open(pass.of_whole_batches());
    const int64_t count = upstream_.size() == Dataset::kInfinite ? INT64_MAX : upstream_.size();
    if (pass.layout.hosts() == 1 || count < 0)
      return std::make_unique<BatchReader>(std::move(rows), size_, drop_remainder_);
    return std::make_unique<OwnRowsReader>(
        std::move(rows), drop_remainder_ ? count / size_ * size_ : count, size_, pass.layout);
  }
  int64_t size() const override {
    const int64_t rows = upstream_.size();
    if (rows < 0) return rows;
    return rows / size_ + (!drop_remainder_ && rows % size_ != 0 ? 1 : 0);
  }
  bool has_short_batches() const override { return !drop_remainder_; }

 private:
  int64_t size_;
  bool drop_remainder_;
};

}  // namespace

Dataset Dataset::batch(int64_t size, const BatchOptions& options) const {
  require(size > 0, "the batch size must be positive, got {}", size);
  return Dataset(std::make_shared<Batching>(*this, size, options.drop_remainder));
}

}  // namespace lockstep
