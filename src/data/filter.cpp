#include "core/fail.h"
#include "data/source.h"

// filter and shard.
namespace lockstep {
namespace {

using Predicate = std::function<bool(const Element&)>;

class FilterReader : public Reader {
 public:
  FilterReader(ReaderPointer upstream, Predicate keep)
      : upstream_(std::move(upstream)), keep_(std::move(keep)) {}

  bool next(Item& item) override {
    while (upstream_->next(item)) {
      item.load();
      if (keep_(item.element())) return true;
    }
    return false;
  }

 private:
  ReaderPointer upstream_;
  Predicate keep_;
};

class Filter : public Transform {
 public:
  Filter(Dataset upstream, Predicate keep)
      : Transform(std::move(upstream)), keep_(std::move(keep)) {}

  ReaderPointer open(const Pass& pass) const override {
    return std::make_unique<FilterReader>(source_of(upstream_).open(pass.of_whole_batches()),
                                          keep_);
  }
  int64_t size() const override {
    return upstream_.size() == Dataset::kInfinite ? Dataset::kInfinite : Dataset::kUnknownSize;
  }
  void describe(Recipe& recipe) const override {
    Transform::describe(recipe);
    recipe.add("filter");
    recipe.replays = true;
  }
  Passes passes() const override { return std::min(Transform::passes(), Passes::Repeatable); }

 private:
  Predicate keep_;
};

class ShardReader : public Reader {
 public:
  ShardReader(ReaderPointer upstream, int64_t count, int64_t index)
      : upstream_(std::move(upstream)), step_(count), gap_(index) {}

  bool next(Item& item) override {
    upstream_->skip(std::exchange(gap_, step_ - 1));
    return upstream_->next(item);
  }
  int64_t skip(int64_t count) override {
    if (count == 0) return 0;
    const int64_t gap = std::exchange(gap_, step_ - 1);
    const int64_t passed =
        upstream_->skip(gap + std::min(count - 1, INT64_MAX / 4 / step_) * step_ + 1);
    return passed <= gap ? 0 : ceil_div(passed - gap, step_);
  }

 private:
  ReaderPointer upstream_;
  int64_t step_;
  /// The elements before the next one of this shard.
  int64_t gap_;
};

class Shard : public Transform {
 public:
  Shard(Dataset upstream, int64_t count, int64_t index)
      : Transform(std::move(upstream)), count_(count), index_(index) {}

  ReaderPointer open(const Pass& pass) const override {
    return std::make_unique<ShardReader>(source_of(upstream_).open(pass.of_whole_batches()), count_,
                                         index_);
  }
  int64_t size() const override {
    const int64_t whole = upstream_.size();
    return whole < 0 ? whole : whole / count_ + (index_ < whole % count_ ? 1 : 0);
  }
  void describe(Recipe& recipe) const override {
    Transform::describe(recipe);
    recipe.add(text("one of {} shards", count_), text(", number {}", index_));
  }
  std::optional<RowRange> plain_rows() const override {
    const std::optional<RowRange> rows = source_of(upstream_).plain_rows();
    if (!rows || count_ > rows->count) return std::nullopt;
    return RowRange{rows->at(index_), size(), rows->step * count_};
  }

 private:
  int64_t count_;
  int64_t index_;
};

}  // namespace

Dataset Dataset::filter(Predicate keep) const {
  require(keep != nullptr, "filter: the function is empty");
  return dataset_of(std::make_shared<Filter>(*this, std::move(keep)));
}

Dataset Dataset::shard(int64_t count, int64_t index) const {
  require(index >= 0 && index < count && count <= INT32_MAX,
          "shard: the index must be at least 0 and below the count, got index {} and count {}",
          index, count);
  return dataset_of(std::make_shared<Shard>(*this, count, index));
}

}  // namespace lockstep
