#include <hwy/targets.h>

#include "backend/cpu/cpu_device.h"
#include "runtime/state.h"
#include "support/op_cases.h"

namespace lockstep {
namespace {

struct TrainedLayers {
  std::vector<Array> weights;
  size_t kernel_calls;
};

/// Dense and sparse products with ragged edges, one with a residual, and one of a single panel.
TrainedLayers train_wide_layers(int threads, int batch, cpu::LineSharing sharing) {
  Strategy strategy = Strategy::on("reference");
  strategy.state()->device = make_cpu_device({.threads = threads, .profile = true}, {}, sharing);
  const Symbol x = Input({397});
  const Symbol first = Dense({.units = 401, .activation = "relu"})(x);
  const Symbol second = Dense({.units = 133, .activation = "relu"})(first);
  const Symbol joined = Add()({first, Dense({.units = 401})(second)});
  Model model(x, Dense({.units = 37})(Dense({.units = 900})(joined)));
  std::vector<Array> weights = model.get_weights();
  for (int i = 0; i < count_of(weights); ++i) weights[i] = random_normal(weights[i].shape(), i);
  model.set_weights(weights);
  model.compile({.optimizer = Adam(), .loss = "mse", .strategy = strategy});
  const int64_t rows = int64_t{2} * batch;
  model.fit(random_normal({rows, 397}, 1), random_normal({rows, 37}, 2),
            {.batch_size = batch, .shuffle = false, .verbose = 0});
  return {model.get_weights(), strategy.state()->device->kernel_times().spans.size()};
}

// Both ways, whichever of them this processor takes by itself.
TEST(LineSharing, ThreadsThatKeepToTheirRowsChangeNoBit) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const auto& [threads, batch] : {std::pair(2, 99), {3, 35}, {5, 40}}) {
      const TrainedLayers alone = train_wide_layers(1, batch, cpu::LineSharing::Quick);
      const TrainedLayers owned = train_wide_layers(threads, batch, cpu::LineSharing::Slow);
      const TrainedLayers shared = train_wide_layers(threads, batch, cpu::LineSharing::Quick);
      SCOPED_TRACE(testing::Message() << threads << " threads on " << hwy::TargetName(target));
      EXPECT_TRUE(are_identical(owned.weights, alone.weights));
      EXPECT_TRUE(are_identical(shared.weights, alone.weights));
      // Streaming a weight is a call of its own.
      EXPECT_GT(owned.kernel_calls, shared.kernel_calls);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace lockstep
