#include "core/fail.h"
#include "data/source.h"

namespace lockstep {

namespace {

class HostShare : public Transform {
 public:
  using Transform::Transform;

  ReaderPointer open(const Pass& pass) const override { return source_of(upstream_).open(pass); }
  void describe(Recipe& recipe) const override {
    const bool before = std::exchange(recipe.in_host_share, true);
    Transform::describe(recipe);
    recipe.in_host_share = before;
    recipe.add("each host's own share");
  }
  bool is_per_host() const override { return true; }
};

}  // namespace

Dataset Dataset::per_host() const { return dataset_of(std::make_shared<HostShare>(*this)); }

Item Item::of(Element element) {
  bool has_doubles = false;
  element.for_each([&](const Array& array) {
    require(array.defined(), "a dataset was given an undefined array");
    has_doubles = has_doubles || array.dtype() == DType::Float64;
  });
  if (has_doubles) {
    element = element.map([](const Array& array) {
      return array.dtype() == DType::Float64 ? array.astype(DType::Float32) : array;
    });
  }
  return {std::make_shared<Element>(std::move(element))};
}

void Item::load() {
  if (lazy) *this = of(lazy->read(row));
}

Element Item::element() const {
  if (lazy) return *of(lazy->read(row)).whole;
  if (row >= 0) return whole->map([&](const Array& array) { return array.row(row); });
  return *whole;
}

int64_t Reader::skip(int64_t count) {
  int64_t skipped = 0;
  for (Item item; skipped < count && next(item);) ++skipped;
  return skipped;
}

int64_t count_rows(const Element& element) {
  require(!element.x.empty(), "the data has no inputs");
  const Shape& first = element.x[0].shape();
  for (const auto& [role, arrays] : {std::pair("x", &element.x), std::pair("y", &element.y),
                                     std::pair("sample_weight", &element.sample_weight)}) {
    for (const Array& array : *arrays) {
      require(
          !array.shape().empty(),
          "{} is a single number, with no rows; a dataset needs batch() before it is trained on",
          role);
      require(array.shape()[0] == first[0],
              "the row counts differ: x has {} rows (shape {}), but {} has {} (shape {})", first[0],
              first, role, array.shape()[0], array.shape());
    }
  }
  return first[0];
}

Dataset::Dataset(std::shared_ptr<const Source> source)
    : source_(std::move(source)), next_pass_(std::make_shared<int64_t>(0)) {}

int64_t Dataset::size() const { return source_->size(); }

Labelled<ArraySpec> Dataset::element_spec() const {
  Item first;
  require(source_->open({.peeking = true})->next(first), "the data is empty");
  return first.element().map([&](const Array& array) {
    const bool open = source_->has_short_batches() && !array.shape().empty();
    return ArraySpec{array.dtype(), open ? array.shape().with(0, kUnknown) : array.shape()};
  });
}

Dataset::Iterator Dataset::iterate(int64_t pass) const {
  Iterator iterator;
  iterator.reader_ = source_->open({static_cast<uint64_t>(pass)});
  return iterator;
}

Dataset::Iterator Dataset::begin() const { return ++iterate((*next_pass_)++); }

std::optional<Element> Dataset::Iterator::next() {
  Item item;
  if (!reader_ || !reader_->next(item)) return std::nullopt;
  return item.element();
}

std::vector<Element> Dataset::Iterator::take(int64_t count) {
  std::vector<Element> elements;
  while (std::ssize(elements) < count) {
    std::optional<Element> element = next();
    if (!element) break;
    elements.push_back(std::move(*element));
  }
  return elements;
}

int64_t Dataset::Iterator::skip(int64_t count) {
  return reader_ && count > 0 ? reader_->skip(count) : 0;
}

Dataset::Iterator& Dataset::Iterator::operator++() {
  std::optional<Element> element = next();
  ended_ = !element;
  current_ = std::move(element).value_or(Element());
  return *this;
}

}  // namespace lockstep
