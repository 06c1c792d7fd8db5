#include "core/fail.h"
#include "core/random.h"
#include "data/order.h"

namespace lockstep {
namespace {

class ShuffleReader : public Reader {
 public:
  ShuffleReader(Dataset source, const Pass& pass, int64_t capacity, uint64_t key)
      : source_(std::move(source)),
        pass_(pass),
        upstream_(source_of(source_).open(pass)),
        capacity_(capacity),
        key_(key) {}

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

  int64_t skip(int64_t count) override {
    if (count <= capacity_ || drained_ || source_of(source_).passes() == Passes::Unrepeatable)
      return Reader::skip(count);
    const int64_t start = draws_;
    const int64_t target = start + std::min(count, INT64_MAX / 4);
    // A length that is not known shows when the elements run out, and then the jump is made again.
    for (int64_t length = source_.size() < 0 ? INT64_MAX : source_.size();;) {
      if (target >= length) {
        buffer_.clear();
        drained_ = true;
        return length - start;
      }
      const int64_t full_draws = std::min(target, length - capacity_ + 1);
      const std::optional<int64_t> end = jump_to(full_draws);
      if (!end) break;
      length = *end;
    }
    const int64_t jumped = draws_ - start;
    return jumped + Reader::skip(target - draws_);
  }

 private:
  /// The element that each place of the buffer holds after so many draws from a full one, in their
  /// order. A draw leaves the newest element in its place, so only the last draw of each counts.
  std::vector<std::pair<int64_t, int64_t>> elements_and_places(int64_t draws) const {
    const int64_t places = capacity_ - 1;
    std::vector<std::pair<int64_t, int64_t>> held;
    for (int64_t place = 0; place < places; ++place) held.emplace_back(place, place);
    for (int64_t draw = draws - 1, open = places; draw >= 0 && open > 0; --draw) {
      const auto place = static_cast<int64_t>(random_bits(key_, draw) % capacity_);
      if (place == places || held[place].first != place) continue;
      held[place].first = places + draw;
      --open;
    }
    std::sort(held.begin(), held.end());
    return held;
  }

  /// Reads only the elements that wait in the buffer. Returns upstream's length if it ends first.
  std::optional<int64_t> jump_to(int64_t draws) {
    if (used_ || draws_ > 0) upstream_ = source_of(source_).open(pass_);
    used_ = true;
    buffer_.clear();
    draws_ = std::max<int64_t>(draws, 0);
    if (draws_ == 0) return std::nullopt;
    buffer_.resize(capacity_ - 1);
    int64_t position = 0;
    for (const auto& [element, place] : elements_and_places(draws)) {
      position += upstream_->skip(element - position);
      if (position < element || !upstream_->next(buffer_[place])) return position;
      ++position;
    }
    const int64_t consumed = capacity_ - 1 + draws;
    position += upstream_->skip(consumed - position);
    return position < consumed ? std::optional(position) : std::nullopt;
  }

  Dataset source_;
  Pass pass_;
  ReaderPointer upstream_;
  int64_t capacity_;
  uint64_t key_;
  int64_t draws_ = 0;
  bool used_ = false;
  bool drained_ = false;
  std::vector<Item> buffer_;
};

class PermutedRows : public LazyRows {
 public:
  PermutedRows(RowRange rows, uint64_t key) : rows_(std::move(rows)), order_(rows_.count, key) {}

  Element read(int64_t row) const override { return rows_.at(order_[row]).element(); }
  int concurrency() const override { return rows_.first.concurrency(); }

 private:
  RowRange rows_;
  Permutation order_;
};

class Shuffle : public Transform {
 public:
  Shuffle(Dataset upstream, int64_t capacity, const ShuffleOptions& options)
      : Transform(std::move(upstream)),
        capacity_(capacity),
        key_(options),
        is_fixed_(!options.reshuffle_each_iteration) {}

  // A peek wants shapes, not an order, so it need not wait for the buffer to fill.
  ReaderPointer open(const Pass& pass) const override {
    if (pass.peeking) return source_of(upstream_).open(pass);
    if (const std::optional<RowRange> rows = all_rows()) return read_rows(*rows, key_.of(pass));
    return std::make_unique<ShuffleReader>(upstream_, pass, capacity_, key_.of(pass));
  }
  void describe(Recipe& recipe) const override {
    Transform::describe(recipe);
    key_.describe(recipe, "shuffle", all_rows() ? " of all rows" : text(" of {}", capacity_));
  }
  std::optional<RowRange> plain_rows() const override {
    const std::optional<RowRange> rows = is_fixed_ ? all_rows() : std::nullopt;
    if (!rows) return std::nullopt;
    return RowRange{Item{.row = 0, .lazy = std::make_shared<PermutedRows>(*rows, key_.of({}))},
                    size()};
  }

 private:
  /// Rows that can be read in any order need no buffer.
  std::optional<RowRange> all_rows() const {
    return size() <= capacity_ ? source_of(upstream_).plain_rows() : std::nullopt;
  }

  int64_t capacity_;
  ShuffleKey key_;
  bool is_fixed_;
};

}  // namespace

Dataset Dataset::shuffle(int64_t buffer_size, const ShuffleOptions& options) const {
  require(buffer_size > 0, "shuffle: the buffer size must be positive, got {}", buffer_size);
  return dataset_of(std::make_shared<Shuffle>(*this, buffer_size, options));
}

}  // namespace lockstep
