#include "core/fail.h"
#include "core/random.h"
#include "data/source.h"

namespace lockstep {
namespace {

class RepeatReader : public Reader {
 public:
  RepeatReader(Dataset upstream, int64_t count, const Pass& pass)
      : upstream_(std::move(upstream)), count_(count), pass_(pass) {}

  bool next(Item& item) override {
    while (!reader_ || !reader_->next(item)) {
      if (!start_round()) return false;
    }
    round_was_empty_ = false;
    return true;
  }

  bool pick_rows(int64_t count, Picks& picks) override {
    return reader_ && reader_->pick_rows(count, picks);
  }

  int64_t skip(int64_t count) override {
    int64_t skipped = reader_ ? reader_->skip(count) : 0;
    round_was_empty_ = round_was_empty_ && skipped == 0;
    while (skipped < count) {
      if (length_ > 0) {
        int64_t rounds = (count - skipped) / length_;
        if (count_ != Dataset::kInfinite) rounds = std::min(rounds, count_ - round_);
        round_ += rounds;
        skipped += rounds * length_;
      }
      if (skipped == count || !start_round()) break;
      const int64_t passed = reader_->skip(count - skipped);
      round_was_empty_ = passed == 0;
      skipped += passed;
      if (skipped < count && source_of(upstream_).passes() == Passes::OfEqualLength)
        length_ = passed;
    }
    return skipped;
  }

 private:
  // An empty round ends it, or an exhausted source would be asked forever.
  bool start_round() {
    if (round_ == count_ || round_was_empty_) return false;
    round_was_empty_ = true;
    reader_.reset();
    Pass inner = pass_;
    inner.number = pass_.number == 0 ? round_ : random_bits(pass_.number, round_);
    reader_ = source_of(upstream_).open(inner);
    ++round_;
    return true;
  }

  Dataset upstream_;
  int64_t count_;
  Pass pass_;
  ReaderPointer reader_;
  int64_t round_ = 0;
  /// Of every round, once a skip has measured one.
  int64_t length_ = 0;
  bool round_was_empty_ = false;
};

class Repeat : public Transform {
 public:
  Repeat(Dataset upstream, int64_t count) : Transform(std::move(upstream)), count_(count) {}

  ReaderPointer open(const Pass& pass) const override {
    return std::make_unique<RepeatReader>(upstream_, count_, pass);
  }
  int64_t size() const override {
    const int64_t once = upstream_.size();
    if (once == 0 || count_ == 0) return 0;
    if (count_ == Dataset::kInfinite) return Dataset::kInfinite;
    if (once < 0) return once;
    return count_ > INT64_MAX / once ? Dataset::kInfinite : once * count_;
  }
  void describe(Recipe& recipe) const override {
    Transform::describe(recipe);
    recipe.add(count_ == Dataset::kInfinite ? "repeat" : text("repeat {} times", count_));
  }

 private:
  int64_t count_;
};

}  // namespace

Dataset Dataset::repeat(int64_t count) const {
  require(count >= 0 || count == kInfinite, "repeat: the count must not be negative, got {}",
          count);
  return dataset_of(std::make_shared<Repeat>(*this, count));
}

}  // namespace lockstep
