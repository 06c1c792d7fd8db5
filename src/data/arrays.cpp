#include "data/source.h"

namespace lockstep {
namespace {

class RowReader : public Reader {
 public:
  RowReader(std::shared_ptr<const Element> arrays, std::vector<uint32_t> order)
      : arrays_(std::move(arrays)), rows_(count_rows(*arrays_)), order_(std::move(order)) {}

  bool next(Item& item) override {
    if (row_ == rows_) return false;
    if (item.whole != arrays_) item.whole = arrays_;
    item.row = order_.empty() ? row_ : order_[row_];
    item.global_rows = 0;
    ++row_;
    return true;
  }
  int64_t skip(int64_t count) override {
    count = std::min(count, rows_ - row_);
    row_ += count;
    return count;
  }

 private:
  std::shared_ptr<const Element> arrays_;
  int64_t rows_;
  std::vector<uint32_t> order_;
  int64_t row_ = 0;
};

class ArraySource : public Dataset::Source {
 public:
  explicit ArraySource(const Element& arrays)
      : arrays_(Item::of(arrays).whole), rows_(count_rows(arrays)) {}

  ReaderPointer open(const Pass& /*pass*/) const override { return read_rows(arrays_, {}); }
  int64_t size() const override { return rows_; }
  std::shared_ptr<const Element> plain_rows() const override { return arrays_; }

 private:
  std::shared_ptr<const Element> arrays_;
  int64_t rows_;
};

}  // namespace

ReaderPointer read_rows(std::shared_ptr<const Element> arrays, std::vector<uint32_t> order) {
  return std::make_unique<RowReader>(std::move(arrays), std::move(order));
}

Dataset Dataset::from_arrays(const Arrays& x, const Arrays& y, const Arrays& sample_weight) {
  return Dataset(std::make_shared<ArraySource>(Element{x, y, sample_weight}));
}

}  // namespace lockstep
