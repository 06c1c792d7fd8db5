#include "core/fail.h"
#include "core/random.h"
#include "data/source.h"

namespace lockstep {
namespace {

class ShuffleReader : public Reader {
 public:
  ShuffleReader(ReaderPointer upstream, int64_t capacity, uint64_t key)
      : upstream_(std::move(upstream)), capacity_(capacity), key_(key) {}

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

/// Fisher and Yates's shuffle. For whole arrays it is cheaper than a buffer, and lets a reader
/// seek.
std::vector<uint32_t> random_order(int64_t count, uint64_t key) {
  std::vector<uint32_t> order(count);
  for (uint32_t i = 0; i < count; ++i) {
    const auto place =
        static_cast<uint32_t>(static_cast<double>(random_bits(key, i) >> 11U) * 0x1p-53 * (i + 1));
    order[i] = order[place];
    order[place] = i;
  }
  return order;
}

class Shuffle : public Transform {
 public:
  Shuffle(Dataset upstream, int64_t capacity, const ShuffleOptions& options)
      : Transform(std::move(upstream)),
        capacity_(capacity),
        key_(make_key(options.seed)),
        reshuffles_(options.reshuffle_each_iteration) {}

  // A peek wants shapes, not an order, so it need not wait for the buffer to fill.
  ReaderPointer open(const Pass& pass) const override {
    if (pass.peeking) return upstream_.source().open(pass);
    const uint64_t key = random_bits(key_, reshuffles_ ? pass.number : 0);
    const std::shared_ptr<const Element> arrays = upstream_.source().plain_rows();
    if (arrays && size() <= std::min<int64_t>(capacity_, UINT32_MAX))
      return read_rows(arrays, random_order(size(), key));
    return std::make_unique<ShuffleReader>(upstream_.source().open(pass), capacity_, key);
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
