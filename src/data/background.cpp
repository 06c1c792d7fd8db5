#include "data/background.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "core/fail.h"

namespace lockstep {
namespace {

class BackgroundReader : public Reader {
 public:
  BackgroundReader(ReaderPointer upstream, int threads, int depth, ItemFunction function)
      : upstream_(std::move(upstream)),
        function_(std::move(function)),
        thread_count_(threads),
        tunes_(depth == 0),
        depth_(tunes_ ? 2 : depth) {}

  ~BackgroundReader() override {
    {
      const std::scoped_lock lock(mutex_);
      finished_ = true;
    }
    room_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }
  BackgroundReader(const BackgroundReader&) = delete;
  BackgroundReader& operator=(const BackgroundReader&) = delete;

  bool next(Item& item) override {
    while (count_of(threads_) < thread_count_) threads_.emplace_back([this] { produce(); });
    std::unique_lock lock(mutex_);
    const auto has_result = [&] { return !slots_.empty() && slots_.front().ready; };
    const bool starved = !has_result();
    ready_.wait(lock, has_result);
    const Slot& slot = slots_.front();
    if (slot.error) std::rethrow_exception(slot.error);
    if (!slot.item.defined()) return false;
    item = slot.item;
    slots_.pop_front();
    if (tunes_ && starved && std::exchange(was_full_, false)) deepen(item);
    room_.notify_all();
    return true;
  }

  int64_t skip(int64_t count) override {
    return threads_.empty() ? upstream_->skip(count) : Reader::skip(count);
  }

 private:
  /// No item and no error marks the end.
  struct Slot {
    Item item;
    std::exception_ptr error;
    bool ready = false;
  };

  // Running dry after having been full means that the source comes in bursts, which depth absorbs.
  void deepen(const Item& item) {
    constexpr int64_t kMostBytes = int64_t{256} << 20;
    constexpr int64_t kDeepest = 1024;
    int64_t bytes = 1;
    item.element().for_each(
        [&](const Array& array) { bytes += static_cast<int64_t>(array.byte_size()); });
    depth_ = std::max(depth_, std::min({2 * depth_, kMostBytes / bytes, kDeepest}));
  }

  Slot* claim_slot() {
    std::unique_lock lock(mutex_);
    was_full_ = was_full_ || std::ssize(slots_) >= depth_;
    room_.wait(lock, [&] { return finished_ || std::ssize(slots_) < depth_; });
    return finished_ ? nullptr : &slots_.emplace_back();
  }

  void produce() {
    while (true) {
      std::unique_lock turn(upstream_mutex_);
      Slot* const slot = claim_slot();
      if (slot == nullptr) return;
      Slot result{.item = {}, .error = {}, .ready = true};
      try {
        if (!upstream_->next(result.item)) result.item = {};
        turn.unlock();
        result.item.load();
        if (result.item.defined() && function_) result.item = function_(result.item);
      } catch (...) {
        result.error = std::current_exception();
      }
      const std::scoped_lock lock(mutex_);
      finished_ = finished_ || result.error || !result.item.defined();
      *slot = std::move(result);
      ready_.notify_one();
    }
  }

  ReaderPointer upstream_;
  ItemFunction function_;
  int thread_count_;
  bool tunes_;
  std::mutex upstream_mutex_;

  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable ready_;
  std::deque<Slot> slots_;
  int64_t depth_;
  bool was_full_ = false;
  bool finished_ = false;
  std::vector<std::thread> threads_;
};

class Prefetch : public Transform {
 public:
  Prefetch(Dataset upstream, int depth) : Transform(std::move(upstream)), depth_(depth) {}

  ReaderPointer open(const Pass& pass) const override {
    ReaderPointer reader = source_of(upstream_).open(pass);
    return pass.peeking ? std::move(reader) : read_in_background(std::move(reader), 1, depth_, {});
  }

 private:
  int depth_;
};

}  // namespace

ReaderPointer read_in_background(ReaderPointer upstream, int threads, int depth,
                                 ItemFunction function) {
  return std::make_unique<BackgroundReader>(std::move(upstream), threads, depth,
                                            std::move(function));
}

Dataset Dataset::prefetch(int depth) const {
  require(depth >= 0, "prefetch: the depth must not be negative, got {}", depth);
  return dataset_of(std::make_shared<Prefetch>(*this, depth));
}

}  // namespace lockstep
