#include "core/fail.h"
#include "data/combination.h"
#include "data/order.h"

namespace lockstep {
namespace {

class InterleaveReader : public Reader {
 public:
  InterleaveReader(std::vector<Dataset> parts, const Pass& pass, const InterleaveOptions& options)
      : parts_(std::move(parts)), pass_(pass), block_(options.block_length), left_(block_) {
    const int cycle = options.cycle_length > 0 ? options.cycle_length : count_of(parts_);
    while (count_of(open_) < cycle && started_ < parts_.size()) open_.push_back(start_part());
  }

  bool next(Item& item) override {
    while (!open_.empty()) {
      const bool found = open_[turn_].reader->next(item);
      advance(found ? 1 : 0, !found);
      if (found) return true;
    }
    return false;
  }

  int64_t skip(int64_t count) override {
    int64_t skipped = 0;
    while (skipped < count && !open_.empty()) {
      if (turn_ == 0 && left_ == block_) skipped += skip_rounds(count - skipped);
      const int64_t wanted =
          open_.size() == 1 && block_ == 1 ? count - skipped : std::min(count - skipped, left_);
      const int64_t passed = open_[turn_].reader->skip(wanted);
      advance(passed, passed < wanted);
      skipped += passed;
    }
    return skipped;
  }

 private:
  struct Part {
    ReaderPointer reader;
    /// So many elements are sure to come.
    int64_t certain;
  };

  Part start_part() {
    const Dataset& part = parts_[started_++];
    return {source_of(part).open(pass_),
            part.size() == Dataset::kInfinite ? INT64_MAX : part.size()};
  }

  void advance(int64_t taken, bool ended) {
    open_[turn_].certain -= taken;
    left_ -= taken;
    if (!ended && left_ > 0) return;
    left_ = block_;
    if (ended && started_ == parts_.size()) {
      open_.erase(open_.begin() + static_cast<std::ptrdiff_t>(turn_));
    } else {
      if (ended) open_[turn_] = start_part();
      ++turn_;
    }
    if (turn_ == open_.size()) turn_ = 0;
  }

  /// Skips whole rounds in which no part can end.
  int64_t skip_rounds(int64_t most) {
    int64_t each = most / std::ssize(open_);
    for (const Part& part : open_) each = std::min(each, part.certain);
    each = each / block_ * block_;
    if (each <= 0) return 0;
    for (Part& part : open_) part.certain -= part.reader->skip(each);
    return each * std::ssize(open_);
  }

  std::vector<Dataset> parts_;
  Pass pass_;
  int64_t block_;
  size_t started_ = 0;
  std::vector<Part> open_;
  size_t turn_ = 0;
  /// Of this turn's block.
  int64_t left_;
};

class Interleave : public Combination {
 public:
  Interleave(std::vector<Dataset> parts, const InterleaveOptions& options)
      : Combination(std::move(parts)), options_(options) {
    if (options.shuffle) key_.emplace(*options.shuffle);
  }

  ReaderPointer open(const Pass& pass) const override {
    std::vector<Dataset> ordered = parts_;
    if (key_ && !pass.peeking) {
      const Permutation order(std::ssize(parts_), key_->of(pass));
      for (int i = 0; i < count_of(parts_); ++i) ordered[i] = parts_[order[i]];
    }
    return std::make_unique<InterleaveReader>(ordered, pass.of_whole_batches(), options_);
  }
  int64_t size() const override {
    if (has_part_of_size(Dataset::kInfinite)) return Dataset::kInfinite;
    if (has_part_of_size(Dataset::kUnknownSize)) return Dataset::kUnknownSize;
    int64_t total = 0;
    for (const Dataset& part : parts_) {
      if (__builtin_add_overflow(total, part.size(), &total)) return Dataset::kInfinite;
    }
    return total;
  }
  void describe(Recipe& recipe) const override {
    Combination::describe(recipe);
    recipe.add("interleave", text(" of {} parts, cycle {}, block {}", parts_.size(),
                                  options_.cycle_length, options_.block_length));
    if (key_) key_->describe(recipe, "shuffle of the parts");
  }

 private:
  InterleaveOptions options_;
  std::optional<ShuffleKey> key_;
};

}  // namespace

Dataset Dataset::interleave(std::vector<Dataset> parts, const InterleaveOptions& options) {
  require(options.cycle_length >= 0 && options.block_length > 0,
          "interleave: cycle_length must not be negative and block_length must be positive, got "
          "{} and {}",
          options.cycle_length, options.block_length);
  return dataset_of(std::make_shared<Interleave>(std::move(parts), options));
}

}  // namespace lockstep
