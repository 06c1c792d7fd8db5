#include "core/fail.h"
#include "core/random.h"
#include "data/source.h"

namespace lockstep {
namespace {

class ShuffleReader : public Reader {
 public:
  ShuffleReader(ReaderPointer upstream, int64_t capacity, uint64_t key) : upstream_(std::move(upstream)), capacity_(capacity), key_(key) {}

  bool next(Item& item) override {
    for (Item fresh; !drained_ && std::ssize(buffer_) < capacity_;) {
      drained_ = !upstream_->next(fresh);
      if (!drained_) buffer_.push_back(std::exchange(fresh, {}));
    }
    if (buffer_.empty()) return false;
    std::swap(buffer_[random_bits(key_, draws_++) % buffer_.size()], buffer_.back());
    item = std::move(buffer_.back());
    buffer_.pop_back();
    return true;
  }

 private:
  ReaderPointer upstream_;
  int64_t capacity_;
  uint64_t key_;
  uint64_t draws_ = 0;
  bool drained_ = false;
  std::vector<Item> buffer_;
};

class Shuffle : public Transform {
 public:
  Shuffle(Dataset upstream, int64_t capacity, const ShuffleOptions& options)
      : Transform(std::move(upstream)), capacity_(capacity), key_(make_key(options.seed)), reshuffles_(options.reshuffle_each_iteration) {}

  // A peek wants shapes, not an order, so it need not wait for the buffer to fill.
  ReaderPointer open(const Pass& pass) const override {
    return std::make_unique<ShuffleReader>(upstream_.source().open(pass), pass.peeking ? 1 : capacity_, random_bits(key_, reshuffles_ ? pass.number : 0));
  }

 private:
  int64_t capacity_;
  uint64_t key_;
  bool reshuffles_;
};

}  // namespace

Dataset Dataset::shuffle(int64_t buffer_size, const ShuffleOptions& options) const {
  require(buffer_size > 0, "shuffle: the buffer size must be positive, got {}", buffer_size);
  return Dataset(std::make_shared<Shuffle>(*this, buffer_size, options));
}

}  // namespace lockstep
