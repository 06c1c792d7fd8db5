#include <deque>
#include <mutex>

#include "data/source.h"

namespace lockstep {
namespace {

/// The elements of upstream's first pass. Those that were skipped are read when they are wanted.
class CachedItems {
 public:
  explicit CachedItems(Dataset upstream) : upstream_(std::move(upstream)) {
    if (upstream_.size() >= 0) length_ = upstream_.size();
  }

  bool get(int64_t index, Item& item) {
    const std::scoped_lock lock(mutex_);
    if (index >= std::ssize(items_) || !items_[index].defined()) {
      if (index >= length_) return false;
      move_to(index);
      if (index >= length_ || !read_one()) return false;
    }
    item = items_[index];
    return true;
  }

  /// `wanted`, or the length if that is less.
  int64_t reach(int64_t wanted) {
    const std::scoped_lock lock(mutex_);
    if (length_ == INT64_MAX && wanted > std::max(position_, std::ssize(items_))) move_to(wanted);
    return std::min(wanted, length_);
  }

 private:
  void move_to(int64_t index) {
    if (!reader_ || index < position_) {
      reader_ = source_of(upstream_).open({});
      position_ = 0;
    }
    if (source_of(upstream_).passes() == Passes::Unrepeatable) {
      while (position_ < index && read_one()) continue;
      return;
    }
    position_ += reader_->skip(index - position_);
    if (position_ < index) length_ = position_;
  }

  bool read_one() {
    // After an error the reader's position is not known, so the next call starts afresh.
    ReaderPointer reader = std::move(reader_);
    Item item;
    const bool found = reader->next(item);
    if (found) {
      item.load();
      if (position_ >= std::ssize(items_)) items_.resize(position_ + 1);
      items_[position_++] = item;
    } else {
      length_ = position_;
    }
    reader_ = std::move(reader);
    return found;
  }

  Dataset upstream_;
  std::mutex mutex_;
  std::deque<Item> items_;
  int64_t length_ = INT64_MAX;
  ReaderPointer reader_;
  int64_t position_ = 0;
};

class CacheReader : public Reader {
 public:
  explicit CacheReader(std::shared_ptr<CachedItems> items) : items_(std::move(items)) {}

  bool next(Item& item) override {
    if (!items_->get(index_, item)) return false;
    ++index_;
    return true;
  }
  int64_t skip(int64_t count) override {
    const int64_t start = index_;
    index_ = items_->reach(start + std::min(count, INT64_MAX / 2));
    return index_ - start;
  }

 private:
  std::shared_ptr<CachedItems> items_;
  int64_t index_ = 0;
};

class Cache : public Transform {
 public:
  explicit Cache(const Dataset& upstream)
      : Transform(upstream), items_(std::make_shared<CachedItems>(upstream)) {}

  // A peek leaves the cache empty, since a resume may still change the keys of shuffles upstream.
  ReaderPointer open(const Pass& pass) const override {
    if (pass.peeking && Transform::passes() != Passes::Unrepeatable)
      return source_of(upstream_).open(pass.of_whole_batches());
    return std::make_unique<CacheReader>(items_);
  }
  Passes passes() const override { return Passes::OfEqualLength; }

 private:
  std::shared_ptr<CachedItems> items_;
};

}  // namespace

Dataset Dataset::cache() const { return dataset_of(std::make_shared<Cache>(*this)); }

}  // namespace lockstep
