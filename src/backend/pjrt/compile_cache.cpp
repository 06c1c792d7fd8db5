#include "backend/pjrt/compile_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <tuple>

#include "core/environment.h"
#include "core/fail.h"
#include "io/crc32c.h"
#include "io/file.h"

// A file is a checksum of the rest, the whole key, and the program.
namespace lockstep::pjrt {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCachePrefix = "lockstep-program-";

struct CloseStream {
  void operator()(std::FILE* stream) const { static_cast<void>(std::fclose(stream)); }
};
using CacheStream = std::unique_ptr<std::FILE, CloseStream>;

std::string cache_header(std::string_view key, std::string_view program) {
  return text("{:08x}{:016x}", crc32c(program, crc32c(key)), key.size());
}

}  // namespace

std::optional<CompileCache> CompileCache::from_environment(bool by_default) {
  const std::string named = environment_value("LOCKSTEP_COMPILE_CACHE");
  if (named == "off" || (named.empty() && !by_default)) return std::nullopt;
  require(named.find("://") == std::string::npos,
          "LOCKSTEP_COMPILE_CACHE must be a local folder or \"off\", got {}", named);
  if (!named.empty()) return CompileCache(named);
  if (const std::string caches = environment_value("XDG_CACHE_HOME"); caches.starts_with('/'))
    return CompileCache(caches + "/lockstep");
  if (const std::string home = environment_value("HOME"); home.starts_with('/'))
    return CompileCache(home + "/.cache/lockstep");
  return std::nullopt;
}

std::string CompileCache::path_of(std::string_view key) const {
  return text("{}/{}{:016x}", folder_, kCachePrefix, std::hash<std::string_view>()(key));
}

std::optional<std::string> CompileCache::find(std::string_view key) const {
  const int descriptor =
      ::open(path_of(key).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  const CacheStream stream(::fdopen(descriptor, "rb"));
  struct stat status {};
  if (!stream || ::fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != ::geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 ||
      std::cmp_greater(status.st_size, most_bytes_))
    return std::nullopt;
  std::string bytes = blank_bytes(status.st_size);
  const size_t header = cache_header("", "").size();
  if (std::fread(bytes.data(), 1, bytes.size(), stream.get()) != bytes.size() ||
      bytes.size() < header + key.size() || bytes.compare(header, key.size(), key) != 0 ||
      !bytes.starts_with(cache_header(key, std::string_view(bytes).substr(header + key.size()))))
    return std::nullopt;
  ::futimens(descriptor, nullptr);
  bytes.erase(0, header + key.size());
  return bytes;
}

void CompileCache::store(std::string_view key, std::string_view program) const {
  const std::string header = cache_header(key, program);
  const uint64_t size = header.size() + key.size() + program.size();
  require(size <= most_bytes_, "it has {} bytes, and the cache holds {}", size, most_bytes_);
  std::error_code ignored;
  if (fs::create_directories(folder_, ignored))
    fs::permissions(folder_, fs::perms::owner_all, ignored);
  make_room(size);

  // Unlike other files of ours, it is private from the start, whatever the umask.
  const std::string path = path_of(key);
  std::string unfinished = path + ".XXXXXX";
  const int descriptor = ::mkostemp(unfinished.data(), O_CLOEXEC);
  const CacheStream stream(descriptor >= 0 ? ::fdopen(descriptor, "wb") : nullptr);
  bool is_written = stream != nullptr;
  for (const std::string_view part : {std::string_view(header), key, program})
    is_written =
        is_written && std::fwrite(part.data(), 1, part.size(), stream.get()) == part.size();
  if (is_written && std::fflush(stream.get()) == 0 &&
      std::rename(unfinished.c_str(), path.c_str()) == 0)
    return;
  const std::string cause = std::generic_category().message(errno);
  if (descriptor >= 0) fs::remove(unfinished, ignored);
  fail("cannot write to {}: {}. Set LOCKSTEP_COMPILE_CACHE to another folder, or to off", folder_,
       cause);
}

// What a killed writer left behind grows old, and goes like the rest.
void CompileCache::make_room(uint64_t bytes) const {
  std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(kCachePrefix)) continue;
    std::error_code gone;
    const uint64_t size = entry->file_size(gone);
    if (!gone) files.emplace_back(entry->last_write_time(gone), size, entry->path());
  }
  std::ranges::sort(files, std::greater());
  size_t count = 1;
  for (const auto& [used, size, path] : files) {
    bytes += size;
    if (++count > kMostFiles || bytes > most_bytes_) fs::remove(path, error);
  }
}

}  // namespace lockstep::pjrt
