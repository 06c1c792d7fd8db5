#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep::pjrt {

/// Compiled programs in a local folder, which any number of processes may share. They are code, so
/// only a file that no other user can have written is read.
class CompileCache {
 public:
  static constexpr std::uint64_t kMostBytes = std::uint64_t{2} << 30U;
  static constexpr std::size_t kMostFiles = 4096;

  /// The folder that LOCKSTEP_COMPILE_CACHE names, or none if that is "off". If it is not set,
  /// `by_default` asks for one among the user's caches.
  static std::optional<CompileCache> from_environment(bool by_default);

  explicit CompileCache(std::string folder, std::uint64_t most_bytes = kMostBytes)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  /// Nothing if its file is missing, damaged or not the user's own.
  std::optional<std::string> find(std::string_view key) const;
  /// Makes room by removing what was used longest ago.
  void store(std::string_view key, std::string_view program) const;

 private:
  std::string path_of(std::string_view key) const;
  void make_room(std::uint64_t bytes) const;

  std::string folder_;
  std::uint64_t most_bytes_;
};

}  // namespace lockstep::pjrt
