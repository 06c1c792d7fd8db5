#include "core/fail.h"
#include "data/source.h"

// take and skip.
namespace lockstep {
namespace {

constexpr int64_t kEverything = INT64_MAX;

class RangeReader : public Reader {
 public:
  RangeReader(ReaderPointer upstream, int64_t first, int64_t count)
      : upstream_(std::move(upstream)), to_skip_(first), left_(count) {}

  bool next(Item& item) override {
    if (left_ == 0 || !started().next(item)) return false;
    --left_;
    return true;
  }
  int64_t skip(int64_t count) override {
    const int64_t skipped = started().skip(std::min(count, left_));
    left_ -= skipped;
    return skipped;
  }

 private:
  Reader& started() {
    if (to_skip_ > 0) upstream_->skip(std::exchange(to_skip_, 0));
    return *upstream_;
  }

  ReaderPointer upstream_;
  int64_t to_skip_;
  int64_t left_;
};

class Range : public Transform {
 public:
  Range(Dataset upstream, int64_t first, int64_t count)
      : Transform(std::move(upstream)), first_(first), count_(count) {}

  ReaderPointer open(const Pass& pass) const override {
    return std::make_unique<RangeReader>(source_of(upstream_).open(pass), first_, count_);
  }
  int64_t size() const override {
    const int64_t whole = upstream_.size();
    if (whole == Dataset::kInfinite && count_ != kEverything) return count_;
    return whole < 0 ? whole : std::clamp<int64_t>(whole - first_, 0, count_);
  }
  void describe(Recipe& recipe) const override {
    Transform::describe(recipe);
    if (count_ == kEverything) return recipe.add("skip", text(" {}", first_));
    recipe.add("take", text(" {}", count_));
  }
  std::optional<RowRange> plain_rows() const override {
    const std::optional<RowRange> rows = source_of(upstream_).plain_rows();
    if (!rows) return std::nullopt;
    return RowRange{rows->at(std::min(first_, rows->count)), size(), rows->step};
  }

 private:
  int64_t first_;
  int64_t count_;
};

}  // namespace

Dataset Dataset::take(int64_t count) const {
  require(count >= 0, "take: the count must not be negative, got {}", count);
  return dataset_of(std::make_shared<Range>(*this, 0, count));
}

Dataset Dataset::skip(int64_t count) const {
  require(count >= 0, "skip: the count must not be negative, got {}", count);
  return dataset_of(std::make_shared<Range>(*this, count, kEverything));
}

}  // namespace lockstep
