#include "graph/trace_budget.h"

#include <algorithm>

#include "core/fail.h"

namespace lockstep {
namespace {

thread_local TraceBudget* current_budget = nullptr;

}  // namespace

TraceBudget::TraceBudget(std::int64_t most)
    : most_(most), previous_(std::exchange(current_budget, this)) {}

TraceBudget::~TraceBudget() { current_budget = previous_; }

void TraceBudget::spend(std::int64_t count) {
  if (current_budget == nullptr) return;
  current_budget->spent_ += std::min(count, current_budget->most_ + 1);
  require(current_budget->spent_ <= current_budget->most_,
          "the model unfolds into more ops than the limit of {}", current_budget->most_);
}

}  // namespace lockstep
