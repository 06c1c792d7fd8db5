#include "support/random_program.h"

namespace lockstep {
namespace {

using ProgramKind = RandomProgram::Kind;

/// LOCKSTEP_TEST_ROUNDS=13 tries every step in every dtype.
int program_count(int usual_rounds) {
  const char* const rounds = std::getenv("LOCKSTEP_TEST_ROUNDS");
  return (rounds != nullptr ? std::stoi(rounds) : usual_rounds) *
         RandomProgram::seeds_for_all_steps();
}

// XLA's compiler is not instrumented, but takes minutes under the sanitizer's allocator.
#ifdef __SANITIZE_ADDRESS__
constexpr int kProgramsForEachOnXla = 16;
#else
constexpr int kProgramsForEachOnXla = 1;
#endif

void expect_devices_agree(ProgramKind kind, int rounds, double tolerance) {
  const Strategy oracle = Strategy::on("reference");
  const Strategy one_thread = Strategy::on("cpu", {.threads = 1});
  const std::vector more_threads = {Strategy::on("cpu", {.threads = 3}),
                                    Strategy::on("cpu", {.threads = 64})};
  const std::vector others = {Strategy::on("reference", {.replicas = 3}),
                              Strategy::on("cpu", {.replicas = 3}), Strategy::on(kXlaDevice),
                              Strategy::on(kXlaDevice, {.replicas = 3})};
  for (int seed = 0; seed < program_count(rounds); ++seed) {
    SCOPED_TRACE(RandomProgram(kind, seed).describe());
    const auto run = [&](const Strategy& strategy) {
      return RandomProgram(kind, seed).run(strategy);
    };
    const std::string error = error_of([&] {
      const std::vector<Array> expected = run(oracle);
      const std::vector<Array> on_cpu = run(one_thread);
      EXPECT_TRUE(are_close(on_cpu, expected, tolerance, 1));
      for (const Strategy& strategy : more_threads)
        EXPECT_TRUE(are_identical(run(strategy), on_cpu));
      for (const Strategy& strategy : others) {
        if (strategy.device() == "xla-cpu" && seed % kProgramsForEachOnXla != 0) continue;
        EXPECT_TRUE(are_close(run(strategy), expected, tolerance, 1))
            << strategy.device() << " with " << strategy.replicas() << " replicas";
      }
    });
    EXPECT_EQ(error, "(nothing was thrown)");
  }
}

TEST(RandomPrograms, OnWholeNumbersOfEveryDtypeAreEqualEverywhere) {
  expect_devices_agree(ProgramKind::Exact, 4, 0);
}

TEST(RandomPrograms, OnFloatsAgreeEverywhereWithTheirGradients) {
  expect_devices_agree(ProgramKind::Smooth, 2, 1e-4);
}

TEST(RandomPrograms, HaveTheGradientsOfFiniteDifferencesAndSoDoThose) {
  for (int seed = 0; seed < program_count(2); ++seed) {
    const RandomProgram program(ProgramKind::Smooth, seed);
    const auto once = [&](const Tensors& x) { return program.outputs(x); };
    const auto twice = [&](const Tensors& x) -> Tensors {
      return gradients(square(once(x).items().back()), {x[0], x[1]});
    };
    EXPECT_NO_THROW(check_gradients(once, program.inputs)) << program.describe();
    EXPECT_NO_THROW(check_gradients(twice, program.inputs, {.directions = 1}))
        << program.describe();
  }
}

}  // namespace
}  // namespace lockstep
