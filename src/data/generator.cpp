#include <deque>
#include <mutex>

#include "core/fail.h"
#include "data/source.h"

namespace lockstep {
namespace {

/// A running generator, and what was taken from it but only peeked at.
struct Flow {
  explicit Flow(Generator source) : generator(std::move(source)) {
    require(generator != nullptr, "the generator is empty");
  }

  std::mutex mutex;
  Generator generator;
  std::deque<Item> unread;
  bool ended = false;
};

class FlowReader : public Reader {
 public:
  FlowReader(std::shared_ptr<Flow> flow, bool peeking)
      : flow_(std::move(flow)), peeking_(peeking) {}

  bool next(Item& item) override {
    const std::scoped_lock lock(flow_->mutex);
    if (peeked_ >= flow_->unread.size()) {
      std::optional<Element> element = flow_->ended ? std::nullopt : flow_->generator();
      flow_->ended = !element;
      if (!element) return false;
      // Copied, since a generator may fill the same buffer again while its elements wait.
      flow_->unread.push_back(
          Item::of(element->map([](const Array& array) { return array.clone(); })));
    }
    item = flow_->unread[peeked_];
    if (peeking_) {
      ++peeked_;
    } else {
      flow_->unread.pop_front();
    }
    return true;
  }

 private:
  std::shared_ptr<Flow> flow_;
  bool peeking_;
  size_t peeked_ = 0;
};

class GeneratorSource : public Dataset::Source {
 public:
  GeneratorSource(std::function<std::shared_ptr<Flow>()> start, bool one_shot)
      : start_(std::move(start)), one_shot_(one_shot) {}

  // The pass after a peek goes on with the peek's generator, so each pass starts exactly one.
  ReaderPointer open(const Pass& pass) const override {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<Flow> flow = peeked_ ? peeked_ : start_();
    peeked_ = pass.peeking ? flow : nullptr;
    return std::make_unique<FlowReader>(flow, pass.peeking);
  }
  int64_t size() const override { return Dataset::kUnknownSize; }
  void describe(Recipe& recipe) const override {
    recipe.add(one_shot_ ? "one-shot generator" : "generator");
    recipe.replays = true;
    recipe.one_shot = recipe.one_shot || one_shot_;
  }
  Passes passes() const override { return Passes::Unrepeatable; }

 private:
  std::function<std::shared_ptr<Flow>()> start_;
  bool one_shot_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Flow> peeked_;
};

using SeekingStart = std::function<Generator(uint64_t, int64_t)>;

class SeekingReader : public Reader {
 public:
  SeekingReader(SeekingStart start, uint64_t pass) : start_(std::move(start)), pass_(pass) {}

  bool next(Item& item) override {
    if (!flow_) flow_ = start_at(position_);
    if (!flow_->next(item)) return false;
    ++position_;
    return true;
  }

  // The last element to pass is read, as that alone shows that the pass is long enough.
  int64_t skip(int64_t count) override {
    constexpr int64_t kWorthRestarting = 1024;
    if (count == 0 || (flow_ && count < kWorthRestarting) || count > INT64_MAX / 8)
      return Reader::skip(count);
    ReaderPointer ahead = start_at(position_ + count - 1);
    if (ahead->skip(1) == 0) return Reader::skip(count);
    flow_ = std::move(ahead);
    position_ += count;
    return count;
  }

 private:
  ReaderPointer start_at(int64_t position) const {
    return std::make_unique<FlowReader>(std::make_shared<Flow>(start_(pass_, position)), false);
  }

  SeekingStart start_;
  uint64_t pass_;
  int64_t position_ = 0;
  ReaderPointer flow_;
};

class SeekingSource : public Dataset::Source {
 public:
  explicit SeekingSource(SeekingStart start) : start_(std::move(start)) {}

  ReaderPointer open(const Pass& pass) const override {
    return std::make_unique<SeekingReader>(start_, pass.number);
  }
  int64_t size() const override { return Dataset::kUnknownSize; }
  void describe(Recipe& recipe) const override { recipe.add("generator that seeks"); }
  Passes passes() const override { return Passes::Repeatable; }

 private:
  SeekingStart start_;
};

}  // namespace

Dataset Dataset::from_generator(SeekingStart start) {
  require(start != nullptr, "the generator is empty");
  return dataset_of(std::make_shared<SeekingSource>(std::move(start)));
}

Dataset Dataset::from_generator(std::function<Generator()> start) {
  require(start != nullptr, "the generator is empty");
  return dataset_of(std::make_shared<GeneratorSource>(
      [start = std::move(start)] { return std::make_shared<Flow>(start()); }, false));
}

Dataset Dataset::from_generator(Generator generator) {
  return dataset_of(std::make_shared<GeneratorSource>(
      [flow = std::make_shared<Flow>(std::move(generator))] { return flow; }, true));
}

}  // namespace lockstep
