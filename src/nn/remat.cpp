#include "nn/remat.h"

#include <cmath>

#include "runtime/step_context.h"

namespace lockstep {
namespace {

/// The body whose added losses `remat_layers` will return.
thread_local const Trace* body_with_losses = nullptr;

class ReturningLosses {
 public:
  explicit ReturningLosses(const Trace* body) : previous_(std::exchange(body_with_losses, body)) {}
  ~ReturningLosses() { body_with_losses = previous_; }
  ReturningLosses(const ReturningLosses&) = delete;
  ReturningLosses& operator=(const ReturningLosses&) = delete;

 private:
  const Trace* previous_;
};

/// For each place in the schedule, how many earlier calls are still to be read.
std::vector<int> count_passing(std::span<const LayerCall* const> schedule) {
  std::map<const LayerCall*, int> last_readers;
  for (int place = 0; place < count_of(schedule); ++place) {
    for (const Symbol& operand : schedule[place]->operands())
      last_readers[call_of(operand)] = place;
  }
  std::vector<int> passing(schedule.size());
  for (int place = 0; place < count_of(schedule); ++place) {
    for (int later = place + 1; later <= last_readers[schedule[place]]; ++later) ++passing[later];
  }
  return passing;
}

}  // namespace

bool may_add_loss() { return !Trace::in_body() || body_with_losses == &Trace::current(); }

TensorList remat_layers(const TensorFunction& function, const TensorList& inputs) {
  auto& losses = StepContext::current().added_losses;
  const size_t earlier = losses.size();
  const bool takes_losses = may_add_loss();
  const auto with_losses = [&](const TensorList& arguments) {
    const ReturningLosses returning(takes_losses ? &Trace::current() : nullptr);
    TensorList results = function(arguments);
    for (size_t i = earlier; i < losses.size(); ++i) results.push_back(losses[i].second);
    return results;
  };
  TensorList results = remat(with_losses, inputs);
  for (size_t i = losses.size(); i > earlier; results.pop_back())
    losses[--i].second = results.back();
  return results;
}

std::vector<std::span<const LayerCall* const>> stretches_to_remat(
    std::span<const LayerCall* const> schedule, const Symbols& outputs) {
  const auto is_output = [&](const LayerCall* call) {
    return std::ranges::any_of(outputs, [&](const Symbol& y) { return call_of(y) == call; });
  };
  const std::vector<int> passing = count_passing(schedule);
  const auto end = static_cast<int>(std::ranges::find_if(schedule, is_output) - schedule.begin());
  const auto shortest = static_cast<int>(std::ceil(std::sqrt(end) / 2));
  std::vector<std::span<const LayerCall* const>> stretches;
  for (int first = 0; first + 2 * shortest < end;) {
    int last = first + shortest;
    for (int place = last; place <= std::min(first + 3 * shortest, end - 1); ++place) {
      if (passing[place] <= passing[last]) last = place;
    }
    stretches.push_back(schedule.subspan(first, last - first));
    first = last;
  }
  return stretches;
}

}  // namespace lockstep
