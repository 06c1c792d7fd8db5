#include "support/testing.h"

#include <cmath>
#include <fstream>

namespace lockstep {

void PrintTo(const Shape& shape, std::ostream* out) { *out << to_string(shape); }

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

::testing::AssertionResult are_close(const Array& actual, const Array& expected, double tolerance,
                                     double least_scale) {
  if (actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure()
           << text("shape {} should be {}", actual.shape(), expected.shape());
  }
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  double scale = least_scale;
  for (const double value : wanted)
    scale = std::max(scale, std::isfinite(value) ? std::abs(value) : 0);
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i])) ||
        std::abs(got[i] - wanted[i]) <= tolerance * scale)
      continue;
    return ::testing::AssertionFailure() << text("element {} of {} is {}, not {} (scale {})", i,
                                                 actual.shape(), got[i], wanted[i], scale);
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult are_close(const std::vector<Array>& actual,
                                     const std::vector<Array>& expected, double tolerance,
                                     double least_scale) {
  if (actual.size() != expected.size())
    return ::testing::AssertionFailure()
           << text("{} arrays, not {}", actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (auto result = are_close(actual[i], expected[i], tolerance, least_scale); !result)
      return result << ", in array " << i;
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult are_identical(const std::vector<Array>& actual,
                                         const std::vector<Array>& expected) {
  return are_close(actual, expected, 0);
}

Array floats(const std::vector<float>& values, const Shape& shape) { return {values, shape}; }

Array random_ids(const Shape& shape, int limit, int64_t seed) {
  std::vector<int32_t> ids;
  for (const double value : random_uniform(shape, seed).to_vector<double>())
    ids.push_back(static_cast<int32_t>(value * limit));
  return {ids, shape};
}

std::vector<Array> run_function(const Strategy& strategy, const TracedFunction& function,
                                const std::vector<Array>& arguments) {
  std::vector<Variable> variables;
  for (const Array& argument : arguments) variables.emplace_back(argument);
  const Logs logs = strategy.compile([&](const Batch& /*batch*/) {
    Logs results;
    for (const Tensor& result : function({variables.begin(), variables.end()}))
      results.set(std::to_string(results.names().size()), result);
    return results;
  })(Element{});
  std::vector<Array> results;
  for (const std::string& name : logs.names()) results.push_back(logs.array(name));
  return results;
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "lockstep-test-XXXXXX";
  require(mkdtemp(pattern.data()) != nullptr, "cannot make {}", pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string contents_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

Warnings::Warnings()
    : previous_(set_warning_handler(
          [this](const std::string& message) { messages.push_back(message); })) {}

Warnings::~Warnings() { set_warning_handler(previous_); }

}  // namespace lockstep
