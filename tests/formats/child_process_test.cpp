#include "formats/child_process.h"

#include <sys/resource.h>

#include <csignal>

#include "formats/hdf5/reader.h"
#include "formats/hdf5/writer.h"
#include "support/testing.h"

namespace lockstep {
namespace {

TEST(ChildProcess, GivesAResultOrNothing) {
  const ChildLimits limits{.seconds = 5, .memory = 64 << 20};
  const std::string large(1 << 20, 'x');
  EXPECT_TRUE(run_in_child(limits, [&] { return std::string(large); }) == large);
  EXPECT_FALSE(run_in_child(limits, [] { return std::to_string(std::raise(SIGSEGV)); }));

  const TemporaryFolder folder;
  write_file(folder / "a", "text");
  EXPECT_FALSE(run_in_child(limits, [&] { return read_file(folder / "a"); }));
}

bool system_limits_memory() {
  rlimit before{};
  getrlimit(RLIMIT_AS, &before);
  const rlimit lower{before.rlim_cur / 2, before.rlim_max};
  setrlimit(RLIMIT_AS, &lower);
  rlimit after{};
  getrlimit(RLIMIT_AS, &after);
  setrlimit(RLIMIT_AS, &before);
  return after.rlim_cur == lower.rlim_cur;
}

TEST(ChildProcess, HasALimitOnMemory) {
  if (!system_limits_memory()) GTEST_SKIP() << "this system ignores limits on memory, as QEMU does";
  EXPECT_FALSE(run_in_child({.seconds = 5, .memory = 64 << 20},
                            [] { return std::string(256 << 20, 'x').substr(0, 1); }));
}

TEST(ChildProcess, KeepsTheFaultsOfHdf5FromUs) {
  const std::string whole = [] {
    Hdf5Writer writer;
    writer.write_text("", "name", "text");
    writer.write("group/values", Array::zeros({3}));
    return writer.image();
  }();
  const auto outcome_of_change_at = [&](int place) -> std::string {
    std::string image = whole;
    image[place] = static_cast<char>(~image[place]);
    try {
      return Hdf5File(file_of_bytes(image), image.size()).read_text("", "name");
    } catch (const Error& error) {
      return error.what();
    }
  };
  // HDF5 1.10.8 spins forever on this one.
  EXPECT_THAT(outcome_of_change_at(2072), HasSubstr("damaged"));
  // On these it reads out of bounds. That may crash it or change the text, by what lies on the
  // heap. Either way this process goes on, and its own reading is unharmed.
  for (const int place : {893, 894, 895, 2074, 2079}) {
    outcome_of_change_at(place);
    EXPECT_EQ(Hdf5File(file_of_bytes(whole), whole.size()).read_text("", "name"), "text");
  }
}

}  // namespace
}  // namespace lockstep
