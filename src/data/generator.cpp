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
  explicit GeneratorSource(std::function<std::shared_ptr<Flow>()> start)
      : start_(std::move(start)) {}

  // The pass after a peek goes on with the peek's generator, so each pass starts exactly one.
  ReaderPointer open(const Pass& pass) const override {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<Flow> flow = peeked_ ? peeked_ : start_();
    peeked_ = pass.peeking ? flow : nullptr;
    return std::make_unique<FlowReader>(flow, pass.peeking);
  }
  int64_t size() const override { return Dataset::kUnknownSize; }

 private:
  std::function<std::shared_ptr<Flow>()> start_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Flow> peeked_;
};

}  // namespace

Dataset Dataset::from_generator(std::function<Generator()> start) {
  require(start != nullptr, "the generator is empty");
  return Dataset(std::make_shared<GeneratorSource>(
      [start = std::move(start)] { return std::make_shared<Flow>(start()); }));
}

Dataset Dataset::from_generator(Generator generator) {
  return Dataset(std::make_shared<GeneratorSource>(
      [flow = std::make_shared<Flow>(std::move(generator))] { return flow; }));
}

}  // namespace lockstep
