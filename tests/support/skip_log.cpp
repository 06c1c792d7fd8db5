// Adds each test that does not run, and why, to the file that `./dev test` prints last.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

namespace lockstep {
namespace {

class SkipLog : public ::testing::EmptyTestEventListener {
  void OnTestDisabled(const ::testing::TestInfo& test) override { note(&test, "it is disabled"); }

  void OnTestStart(const ::testing::TestInfo& test) override { running_ = &test; }
  void OnTestEnd(const ::testing::TestInfo& /*test*/) override { running_ = nullptr; }
  void OnTestPartResult(const ::testing::TestPartResult& result) override {
    if (result.skipped()) note(running_, result.message());
  }

  static void note(const ::testing::TestInfo* test, std::string why) {
    const char* const path = std::getenv("LOCKSTEP_SKIP_LOG");
    if (path == nullptr) return;
    std::ranges::replace(why, '\n', ' ');
    const std::string name = test != nullptr
                                 ? std::string(test->test_suite_name()) + "." + test->name()
                                 : "A whole suite";
    std::ofstream(path, std::ios::app) << name + ": " + why + "\n";
  }

  const ::testing::TestInfo* running_ = nullptr;
};

[[maybe_unused]] const bool kLogsSkips = [] {
  ::testing::UnitTest::GetInstance()->listeners().Append(new SkipLog);
  return true;
}();

}  // namespace
}  // namespace lockstep
