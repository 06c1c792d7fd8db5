#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>

#include "core/fail.h"
#include "graph/trace.h"
#include "lockstep/lockstep.h"
#include "support/chooser.h"

namespace lockstep {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// OpenXLA publishes its CPU plugin only for x86-64. Elsewhere our own device takes its turn.
#if defined(__x86_64__)
inline constexpr const char* kXlaDevice = "xla-cpu";
#else
inline constexpr const char* kXlaDevice = "cpu";
#endif

void PrintTo(const Shape& shape, std::ostream* out);

/// The message of the Error that `action` throws.
std::string error_of(const std::function<void()>& action);

/// Whether no difference exceeds `tolerance` times the largest expected value, or times
/// `least_scale`. NaNs and infinities must match.
::testing::AssertionResult are_close(const Array& actual, const Array& expected,
                                     double tolerance = 1e-4, double least_scale = 0);
::testing::AssertionResult are_close(const std::vector<Array>& actual,
                                     const std::vector<Array>& expected, double tolerance = 1e-4,
                                     double least_scale = 0);
::testing::AssertionResult are_identical(const std::vector<Array>& actual,
                                         const std::vector<Array>& expected);

Array floats(const std::vector<float>& values, const Shape& shape = {-1});
/// Whole numbers in [0, limit).
Array random_ids(const Shape& shape, int limit, int64_t seed);

/// Traces a function of some arrays, and runs it as one step.
std::vector<Array> run_function(const Strategy& strategy, const TracedFunction& function,
                                const std::vector<Array>& arguments);

/// A new folder, removed with all in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  std::string operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

std::string contents_of(const std::string& path);

/// Keeps the warnings given while it lives.
class Warnings {
 public:
  Warnings();
  ~Warnings();
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;

  std::vector<std::string> messages;

 private:
  WarningHandler previous_;
};

}  // namespace lockstep
