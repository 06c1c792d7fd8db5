#include "core/fail.h"
#include "data/gather.h"

// padded_batch and bucket_by_length.
namespace lockstep {
namespace {

void copy_into_corner(const std::byte* from, std::span<const int64_t> shape, std::byte* to,
                      std::span<const int64_t> strides, size_t width) {
  if (shape.size() <= 1) {
    std::memcpy(to, from, (shape.empty() ? 1 : shape[0]) * width);
    return;
  }
  size_t part = width;
  for (const int64_t size : shape.subspan(1)) part *= size;
  for (int64_t i = 0; i < shape[0]; ++i) {
    copy_into_corner(from + i * part, shape.subspan(1), to + i * strides[0] * width,
                     strides.subspan(1), width);
  }
}

/// The first axis is rounded up to `multiple` where it has the sequence's length in every row, so
/// that a target of fixed size, such as a one-hot label, keeps its shape.
Array stack_padded(const std::vector<Array>& rows, const std::vector<int64_t>& lengths,
                   int64_t multiple, double value) {
  Shape shape = rows[0].shape();
  bool is_sequence = !shape.empty();
  for (size_t i = 0; i < rows.size(); ++i) {
    const Shape& own = rows[i].shape();
    require(own.rank() == shape.rank() && rows[i].dtype() == rows[0].dtype(),
            "cannot pad {} {} and {} {} to one shape", rows[0].dtype(), rows[0].shape(),
            rows[i].dtype(), own);
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::max(shape[axis], own[axis]);
    is_sequence = is_sequence && own[0] == lengths[i];
  }
  if (is_sequence) shape[0] = round_up(std::max<int64_t>(shape[0], 1), multiple);
  Array batch = Array::full(Shape{std::ssize(rows)} + shape, value, rows[0].dtype());
  const Shape strides = strides_of(shape);
  for (int i = 0; i < count_of(rows); ++i) {
    copy_into_corner(rows[i].bytes(), rows[i].shape(), batch.row(i).bytes(), strides,
                     size_of(batch.dtype()));
  }
  return batch;
}

int64_t sequence_length(const Element& element) {
  require(!element.x.empty() && !element.x[0].shape().empty(),
          "padding needs sequences, but the first input has no axis");
  return element.x[0].shape()[0];
}

Item gather_padded(std::span<Item> items, const PadOptions& options) {
  load_items(items);
  std::vector<Element> elements;
  std::vector<int64_t> lengths;
  for (const Item& item : items)
    lengths.push_back(sequence_length(elements.emplace_back(item.element())));
  const auto gather = [&](Arrays Element::*role, double value) {
    size_t index = 0;
    return (elements[0].*role).map([&](const Array&) {
      std::vector<Array> rows;
      for (const Element& element : elements) rows.push_back((element.*role)[index]);
      ++index;
      return stack_padded(rows, lengths, options.multiple, value);
    });
  };
  return Item::of({gather(&Element::x, options.value), gather(&Element::y, options.y_value),
                   gather(&Element::sample_weight, 0)});
}

struct Padding {
  int64_t batch_size;
  PadOptions options;
  /// Empty without buckets.
  std::vector<int64_t> lengths{};
};

class PaddedReader : public Reader {
 public:
  PaddedReader(ReaderPointer upstream, Padding padding)
      : upstream_(std::move(upstream)), padding_(std::move(padding)) {}

  bool next(Item& item) override {
    const std::span<Item> rows = read_items(*upstream_, padding_.batch_size, items_);
    if (count_batches(std::ssize(rows), padding_.batch_size, padding_.options.drop_remainder) == 0)
      return false;
    item = gather_padded(rows, padding_.options);
    return true;
  }
  int64_t skip(int64_t count) override {
    return skip_batches(*upstream_, count, padding_.batch_size, padding_.options.drop_remainder);
  }

 private:
  ReaderPointer upstream_;
  Padding padding_;
  std::vector<Item> items_;
};

class BucketReader : public Reader {
 public:
  BucketReader(ReaderPointer upstream, Padding padding)
      : upstream_(std::move(upstream)),
        padding_(std::move(padding)),
        buckets_(padding_.lengths.size() + 1) {}

  bool next(Item& item) override {
    const std::vector<int64_t>& lengths = padding_.lengths;
    for (Item row; upstream_->next(row);) {
      row.load();
      const size_t bucket =
          std::lower_bound(lengths.begin(), lengths.end(), sequence_length(row.element())) -
          lengths.begin();
      buckets_[bucket].push_back(row);
      if (std::ssize(buckets_[bucket]) == padding_.batch_size) return empty_into(item, bucket);
    }
    for (size_t i = 0; i < buckets_.size() && !padding_.options.drop_remainder; ++i) {
      if (!buckets_[i].empty()) return empty_into(item, i);
    }
    return false;
  }

 private:
  bool empty_into(Item& item, size_t bucket) {
    PadOptions options = padding_.options;
    if (bucket < padding_.lengths.size()) options.multiple = padding_.lengths[bucket];
    item = gather_padded(buckets_[bucket], options);
    buckets_[bucket].clear();
    return true;
  }

  ReaderPointer upstream_;
  Padding padding_;
  std::vector<std::vector<Item>> buckets_;
};

class PaddedBatching : public Transform {
 public:
  PaddedBatching(Dataset upstream, Padding padding)
      : Transform(std::move(upstream)), padding_(std::move(padding)) {
    require(padding_.batch_size > 0, "the batch size must be positive, got {}",
            padding_.batch_size);
    require(padding_.options.multiple > 0, "the multiple to pad to must be positive, got {}",
            padding_.options.multiple);
  }

  ReaderPointer open(const Pass& pass) const override {
    ReaderPointer rows = source_of(upstream_).open(pass.of_whole_batches());
    if (has_buckets()) return std::make_unique<BucketReader>(std::move(rows), padding_);
    return std::make_unique<PaddedReader>(std::move(rows), padding_);
  }
  int64_t size() const override {
    if (has_buckets() && upstream_.size() >= 0) return Dataset::kUnknownSize;
    return count_batches(upstream_.size(), padding_.batch_size, padding_.options.drop_remainder);
  }
  void describe(Recipe& recipe) const override {
    Transform::describe(recipe);
    if (has_buckets()) recipe.add("buckets up to " + join(padding_.lengths));
    recipe.add(text("padded batch of {}{}", padding_.batch_size,
                    padding_.options.drop_remainder ? ", whole ones only" : ""));
    recipe.replays = recipe.replays || has_buckets();
  }
  Passes passes() const override {
    return has_buckets() ? std::min(Transform::passes(), Passes::Repeatable) : Transform::passes();
  }
  bool has_short_batches() const override { return !padding_.options.drop_remainder; }

 private:
  bool has_buckets() const { return !padding_.lengths.empty(); }

  Padding padding_;
};

}  // namespace

Dataset Dataset::padded_batch(int64_t size, const PadOptions& options) const {
  return dataset_of(std::make_shared<PaddedBatching>(*this, Padding{size, options}));
}

Dataset Dataset::bucket_by_length(std::vector<int64_t> lengths, int64_t batch_size,
                                  const PadOptions& options) const {
  require(
      !lengths.empty() && lengths[0] > 0 &&
          std::adjacent_find(lengths.begin(), lengths.end(), std::greater_equal()) == lengths.end(),
      "bucket_by_length: the lengths must be positive and rising, got [{}]", join(lengths));
  return dataset_of(
      std::make_shared<PaddedBatching>(*this, Padding{batch_size, options, std::move(lengths)}));
}

}  // namespace lockstep
