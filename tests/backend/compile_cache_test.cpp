#include "backend/pjrt/compile_cache.h"

#include <unistd.h>

#include "support/testing.h"

namespace lockstep {
namespace {

std::vector<std::filesystem::path> cached_files(const std::string& folder) {
  return {std::filesystem::directory_iterator(folder), {}};
}

TEST(CompileCache, ADamagedFileIsAMiss) {
  const TemporaryFolder folder;
  const pjrt::CompileCache cache(folder / "cache");
  cache.store("key", "program");
  EXPECT_EQ(cache.find("key"), "program");
  EXPECT_EQ(cache.find("other"), std::nullopt);
  const std::string path = cached_files(folder / "cache").at(0);
  const std::string whole = read_file(path);
  const auto found_in = [&](const std::string& bytes) {
    write_file(path, bytes);
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return cache.find("key");
  };
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    ++changed[i];
    EXPECT_EQ(found_in(changed), std::nullopt) << i;
    EXPECT_EQ(found_in(whole.substr(0, i)), std::nullopt) << i;
  }
  EXPECT_EQ(found_in(whole), "program");
}

TEST(CompileCache, WhatOthersCouldHaveWrittenIsAMiss) {
  using std::filesystem::perms;
  const TemporaryFolder folder;
  const pjrt::CompileCache cache(folder / "cache");
  cache.store("key", "program");
  const std::filesystem::path path = cached_files(folder / "cache").at(0);
  EXPECT_EQ(std::filesystem::status(folder / "cache").permissions(), perms::owner_all);
  EXPECT_EQ(std::filesystem::status(path).permissions(), perms::owner_read | perms::owner_write);
  std::filesystem::permissions(path, perms::group_write, std::filesystem::perm_options::add);
  EXPECT_EQ(cache.find("key"), std::nullopt);

  cache.store("key", "program");
  // Only root can give a file away.
  const bool is_given_away = chown(path.c_str(), geteuid() + 1, getegid()) == 0;
  EXPECT_EQ(cache.find("key").has_value(), !is_given_away);

  cache.store("key", "program");
  std::filesystem::rename(path, folder / "elsewhere");
  std::filesystem::create_symlink(folder / "elsewhere", path);
  EXPECT_EQ(cache.find("key"), std::nullopt);
}

TEST(CompileCache, WhatWasUsedLongestAgoMakesRoom) {
  const TemporaryFolder folder;
  const pjrt::CompileCache cache(folder / "", 2500);
  const std::string program(1000, 'x');
  write_file(folder / "notes.txt", program);
  for (const char* key : {"a", "b"}) {
    cache.store(key, program);
    for (const std::filesystem::path& path : cached_files(folder / ""))
      last_write_time(path, last_write_time(path) - std::chrono::hours(1));
  }
  EXPECT_EQ(cache.find("a"), program);
  cache.store("c", program);
  EXPECT_EQ(cache.find("b"), std::nullopt);
  EXPECT_EQ(cache.find("a"), program);
  EXPECT_EQ(cache.find("c"), program);
  EXPECT_TRUE(file_exists(folder / "notes.txt"));
  EXPECT_THAT(error_of([&] { cache.store("d", std::string(3000, 'x')); }),
              HasSubstr("the cache holds 2500"));
}

}  // namespace
}  // namespace lockstep
