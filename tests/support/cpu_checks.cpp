#include "support/cpu_checks.h"

#include <hwy/targets.h>

#include "support/op_cases.h"

namespace lockstep {

void expect_cpu_matches_reference(const std::string& name, const TracedFunction& function,
                                  const std::vector<Array>& arguments) {
  static const Strategy one = Strategy::on("cpu", {.threads = 1});
  static const Strategy three = Strategy::on("cpu", {.threads = 3});
  static const Strategy many = Strategy::on("cpu", {.threads = 64});
  const std::vector<Array> expected = run_function(Strategy::on("reference"), function, arguments);
  const std::vector<Array> alone = run_function(one, function, arguments);
  for (const Strategy& shared : {three, many})
    EXPECT_TRUE(are_identical(run_function(shared, function, arguments), alone)) << name;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_TRUE(are_close(run_function(three, function, arguments), expected, 2e-5, 1))
        << name << " on " << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

void expect_with_gradients(int seed, const std::vector<Shape>& shapes,
                           const TracedFunction& function) {
  const OpCase op{text("seed {}, shapes {}", seed, join(shapes)), shapes, function};
  expect_cpu_matches_reference(
      op.name, [&](const TensorList& x) { return op.with_gradients(x); },
      op.arguments(DType::Float32));
}

double planned_mib(Model model, int64_t batch_size) {
  const std::string report = model.explain({.batch_size = batch_size});
  const size_t end = report.find(" MiB of working memory\n");
  require(end != std::string::npos, "no working memory in MiB in {}", report);
  return std::stod(report.substr(report.rfind(' ', end - 1)));
}

}  // namespace lockstep
