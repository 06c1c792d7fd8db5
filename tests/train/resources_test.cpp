#include <malloc.h>

#include "support/models.h"
#include "train/model_state.h"

#ifdef __SANITIZE_ADDRESS__
extern "C" size_t __sanitizer_get_current_allocated_bytes();
#endif

namespace lockstep {
namespace {

int64_t allocated_bytes() {
#ifdef __SANITIZE_ADDRESS__
  return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes());
#else
  return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
#endif
}

int64_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

void expect_flat(int rounds, const std::function<void()>& round) {
  for (int i = 0; i < 20; ++i) round();
  const int64_t bytes = allocated_bytes();
  const int64_t threads = thread_count();
  for (int i = 0; i < rounds; ++i) round();
  EXPECT_LT(allocated_bytes() - bytes, 100'000);
  // A thread that was just joined may still be listed.
  EXPECT_LE(thread_count(), threads + 2);
}

TEST(Resources, StayFlatOverManyPredictions) {
  Model model = small_model();
  const Array x = Array::zeros({2, 3});
  expect_flat(10'000, [&] { model.predict(x); });
}

TEST(Resources, StayFlatOverManyModels) {
  expect_flat(200, [] {
    small_model({.strategy = Strategy::on("cpu", {.threads = 2})})
        .fit(small_batches(4).prefetch(), {.verbose = 0});
  });
}

TEST(Resources, AProgramsSizeIgnoresTimeStepsAndStepsPerExecution) {
  const auto size_of_program = [](const char* activation, int64_t time, int steps) {
    Sequential model({Input({time, 2}), LSTM({.units = 3, .activation = activation})});
    model.compile({.loss = "mse", .steps_per_execution = steps});
    const Element batch{Array::zeros({2, time, 2}), Array::zeros({2, 3})};
    return program_size(
        state_of(model).step_of(model, Phase::Train)->prepare(batch).traced.program.graph);
  };
  for (const char* activation : {"tanh", "relu"})
    EXPECT_EQ(size_of_program(activation, 10, 2), size_of_program(activation, 1000, 1000));
}

}  // namespace
}  // namespace lockstep
