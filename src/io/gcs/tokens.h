#pragma once

#include <chrono>
#include <mutex>

#include "io/gcs/credentials.h"
#include "io/gcs/http.h"

namespace lockstep::gcs {

/// Keeps a fresh access token. Threads may share it.
class TokenCache {
 public:
  explicit TokenCache(bool for_emulator)
      : for_emulator_(for_emulator), credentials_(find_credentials(for_emulator)) {}

  /// Adds the headers, and returns the token, which is empty if there are no credentials.
  std::string authorize(Request& request);
  /// For a token that was refused.
  void forget(const std::string& token);
  bool uses_metadata_server() const;

 private:
  mutable std::mutex mutex_;
  bool for_emulator_;
  std::optional<Credentials> credentials_;
  std::string token_;
  std::chrono::system_clock::time_point refresh_at_;
};

}  // namespace lockstep::gcs
