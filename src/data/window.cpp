#include <deque>

#include "core/fail.h"
#include "data/gather.h"

namespace lockstep {
namespace {

struct WindowShape {
  int64_t size;
  SlidingWindowOptions options;

  /// The elements from a window's first to its target.
  int64_t extent() const { return (size - 1) * options.stride + options.horizon.value_or(0) + 1; }
  int64_t count_in(int64_t elements) const {
    return elements < extent() ? 0 : (elements - extent()) / options.shift + 1;
  }

  /// `at` gives the element at an offset from the window's first.
  template <class At>
  Element cut(const At& at) const {
    std::vector<Item> items;
    for (int64_t i = 0; i < size; ++i) items.push_back(at(i * options.stride));
    Element window = *gather_batch(items).whole;
    if (!options.horizon) return window;
    const Element target = at(extent() - 1).element();
    window.y = target.y.empty() && *options.horizon > 0 ? target.x : target.y;
    window.sample_weight = target.sample_weight;
    return window;
  }
};

class WindowsOfRows : public LazyRows {
 public:
  WindowsOfRows(RowRange rows, const WindowShape& shape) : rows_(std::move(rows)), shape_(shape) {}

  Element read(int64_t row) const override {
    return shape_.cut([&](int64_t i) { return rows_.at(row * shape_.options.shift + i); });
  }

 private:
  RowRange rows_;
  WindowShape shape_;
};

class WindowReader : public Reader {
 public:
  WindowReader(ReaderPointer upstream, const WindowShape& shape)
      : upstream_(std::move(upstream)), shape_(shape) {}

  bool next(Item& item) override {
    if (!move_to(index_)) return false;
    ++index_;
    item = Item::of(shape_.cut([&](int64_t i) {
      held_[i].load();
      return held_[i];
    }));
    return true;
  }

  int64_t skip(int64_t count) override {
    if (count == 0) return 0;
    const int64_t start = index_;
    index_ += std::min(count, INT64_MAX / 4 / shape_.options.shift);
    if (!move_to(index_ - 1)) index_ = shape_.count_in(read_);
    return index_ - start;
  }

 private:
  /// Holds the elements of a window, if there are enough.
  bool move_to(int64_t window) {
    const int64_t first = window * shape_.options.shift;
    while (!held_.empty() && read_ - std::ssize(held_) < first) held_.pop_front();
    if (read_ < first) read_ += upstream_->skip(first - read_);
    for (Item item; read_ < first + shape_.extent(); ++read_) {
      if (!upstream_->next(item)) return false;
      held_.push_back(item);
    }
    return true;
  }

  ReaderPointer upstream_;
  WindowShape shape_;
  int64_t index_ = 0;
  int64_t read_ = 0;
  /// The last elements that were read.
  std::deque<Item> held_;
};

class Windowing : public Transform {
 public:
  Windowing(Dataset upstream, const WindowShape& shape)
      : Transform(std::move(upstream)), shape_(shape) {}

  ReaderPointer open(const Pass& pass) const override {
    return std::make_unique<WindowReader>(source_of(upstream_).open(pass.of_whole_batches()),
                                          shape_);
  }
  int64_t size() const override {
    return upstream_.size() < 0 ? upstream_.size() : shape_.count_in(upstream_.size());
  }
  void describe(Recipe& recipe) const override {
    Transform::describe(recipe);
    const SlidingWindowOptions& options = shape_.options;
    recipe.add(text("windows of {}, shift {}, stride {}, horizon {}", shape_.size, options.shift,
                    options.stride, options.horizon ? std::to_string(*options.horizon) : "none"));
  }
  bool has_short_batches() const override { return false; }
  std::optional<RowRange> plain_rows() const override {
    const std::optional<RowRange> rows = source_of(upstream_).plain_rows();
    if (!rows) return std::nullopt;
    return RowRange{Item{.row = 0, .lazy = std::make_shared<WindowsOfRows>(*rows, shape_)}, size()};
  }

 private:
  WindowShape shape_;
};

}  // namespace

Dataset Dataset::window(int64_t size, const SlidingWindowOptions& options) const {
  for (const int64_t value : {size, options.shift, options.stride}) {
    require(value > 0 && value < 1 << 30,
            "window: size, shift and stride must be from 1 to 2^30, got {}, {} and {}", size,
            options.shift, options.stride);
  }
  const int64_t horizon = options.horizon.value_or(0);
  require(horizon >= 0 && horizon < 1 << 30, "window: the horizon must be from 0 to 2^30, got {}",
          horizon);
  return dataset_of(std::make_shared<Windowing>(*this, WindowShape{size, options}));
}

}  // namespace lockstep
