#include "core/fail.h"
#include "data/digest.h"
#include "data/order.h"

namespace lockstep {
namespace {

class RowReader : public Reader {
 public:
  RowReader(RowRange rows, std::optional<uint64_t> shuffle_key) : rows_(std::move(rows)) {
    if (shuffle_key) order_.emplace(rows_.count, *shuffle_key);
  }

  bool next(Item& item) override {
    if (index_ == rows_.count) return false;
    if (item.whole != rows_.first.whole) item.whole = rows_.first.whole;
    if (item.lazy != rows_.first.lazy) item.lazy = rows_.first.lazy;
    item.row = rows_.first.row + (order_ ? (*order_)[index_] : index_) * rows_.step;
    item.global_rows = 0;
    ++index_;
    return true;
  }
  bool pick_rows(int64_t count, Picks& picks) override {
    if (!rows_.first.whole || count > rows_.count - index_) return false;
    std::vector<int64_t> places(count);
    const int64_t start = std::exchange(index_, index_ + count);
    for (int64_t i = 0, first = rows_.first.row, step = rows_.step; i < count; ++i)
      places[i] = first + (order_ ? (*order_)[start + i] : start + i) * step;
    picks = {rows_.first.whole, std::make_shared<const std::vector<int64_t>>(std::move(places))};
    return true;
  }
  std::optional<int64_t> alike_left() const override { return rows_.count - index_; }
  int64_t skip(int64_t count) override {
    count = std::min(count, rows_.count - index_);
    index_ += count;
    return count;
  }

 private:
  RowRange rows_;
  std::optional<Permutation> order_;
  int64_t index_ = 0;
};

class RowSource : public Dataset::Source {
 public:
  RowSource(RowRange rows, std::string kind, std::function<std::string()> detail,
            AddContents contents)
      : rows_(std::move(rows)),
        kind_(std::move(kind)),
        detail_(std::move(detail)),
        contents_(std::move(contents)) {}

  ReaderPointer open(const Pass& /*pass*/) const override { return read_rows(rows_); }
  int64_t size() const override { return rows_.count; }
  void describe(Recipe& recipe) const override {
    recipe.add(kind_, text(" of {} rows {}", rows_.count, detail_()));
    if (contents_) recipe.contents.push_back(contents_);
  }
  std::optional<RowRange> plain_rows() const override { return rows_; }

 private:
  RowRange rows_;
  std::string kind_;
  std::function<std::string()> detail_;
  AddContents contents_;
};

std::string describe_arrays(const Element& arrays) {
  constexpr uint64_t kMostBytesDigested = 64 << 20;
  std::string description;
  Digest digest;
  arrays.for_each([&](const Array& array) {
    description += text("{} {}, ", array.shape().axes(1, array.shape().rank()), array.dtype());
    if (array.dtype() == DType::String) return digest.add(array);
    digest.add_sampled(array.byte_size(), kMostBytesDigested,
                       [&](uint64_t offset, char* target, size_t count) {
                         std::memcpy(target, array.bytes() + offset, count);
                       });
  });
  return description + digest.text();
}

}  // namespace

Item RowRange::at(int64_t index) const {
  Item item = first;
  item.row += index * step;
  return item;
}

ReaderPointer read_rows(RowRange rows, std::optional<uint64_t> shuffle_key) {
  return std::make_unique<RowReader>(std::move(rows), shuffle_key);
}

Dataset dataset_of_rows(RowRange rows, std::string kind, std::function<std::string()> detail,
                        AddContents contents) {
  return dataset_of(std::make_shared<RowSource>(std::move(rows), std::move(kind), std::move(detail),
                                                std::move(contents)));
}

Dataset Dataset::from_arrays(const Arrays& x, const Arrays& y, const Arrays& sample_weight) {
  const std::shared_ptr<const Element> arrays = Item::of({x, y, sample_weight}).whole;
  return dataset_of_rows(
      {Item{arrays, 0}, count_rows(*arrays)}, "arrays",
      [arrays] { return describe_arrays(*arrays); },
      [arrays](Digest& digest) {
        digest.add(join(arrays->x.names()) + ";" + join(arrays->y.names()));
        arrays->for_each([&](const Array& array) { digest.add(array); });
      });
}

}  // namespace lockstep
