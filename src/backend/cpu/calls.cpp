#include "backend/cpu/calls.h"

namespace lockstep::cpu {

Calls::Call::Call(Calls& calls, std::span<Buffer* const> state) : calls_(calls), state_(state) {
  const auto is_in_use = [](const Buffer* buffer) {
    return static_cast<const CpuBuffer*>(buffer)->is_in_use;
  };
  std::unique_lock lock(calls.mutex_);
  calls.call_ended_.wait(lock, [&] {
    return calls.running_ == 0 || (!calls.one_at_a_time_ && std::ranges::none_of(state, is_in_use));
  });
  if (calls.spare_.empty()) {
    // With room for every running call's, so that giving it back cannot fail.
    calls.spare_.reserve(calls.running_ + 1);
    calls.spare_.emplace_back(calls.replicas_);
  }
  memory_ = std::move(calls.spare_.back());
  calls.spare_.pop_back();
  mark_state(true);
  ++calls.running_;
}

Calls::Call::~Call() {
  const std::scoped_lock lock(calls_.mutex_);
  --calls_.running_;
  mark_state(false);
  calls_.spare_.push_back(std::move(memory_));
  calls_.call_ended_.notify_all();
}

void Calls::free_spare_memory() {
  const std::scoped_lock lock(mutex_);
  spare_.clear();
}

void Calls::Call::mark_state(bool is_in_use) const {
  for (Buffer* const buffer : state_) static_cast<CpuBuffer*>(buffer)->is_in_use = is_in_use;
}

}  // namespace lockstep::cpu
