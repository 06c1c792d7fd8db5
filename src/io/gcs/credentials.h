#pragma once

#include <chrono>
#include <mutex>
#include <optional>

#include "io/gcs/http.h"
#include "lockstep/config.h"

namespace lockstep::gcs {

/// Where access tokens come from.
struct Credentials {
  std::string token_url;
  /// A service account's key or a user's login. Null for the metadata server.
  Config file{};
};

/// Application Default Credentials, found without any connection. Throws if there are none.
///
/// For an emulator, only credentials whose tokens come from this machine count, and none is fine:
/// a real token must not go to it.
std::optional<Credentials> find_credentials(
    bool for_emulator, const std::string& product_name_file = "/sys/class/dmi/id/product_name");

/// Keeps a fresh access token. Threads may share it.
class TokenCache {
 public:
  explicit TokenCache(bool for_emulator)
      : for_emulator_(for_emulator), credentials_(find_credentials(for_emulator)) {}

  /// Adds the headers, and returns the token, which is empty if there are no credentials.
  std::string authorize(Request& request);
  /// For a token that was refused.
  void forget(const std::string& token);

 private:
  void refresh();

  std::mutex mutex_;
  bool for_emulator_;
  std::optional<Credentials> credentials_;
  std::string token_;
  std::chrono::system_clock::time_point refresh_at_;
};

}  // namespace lockstep::gcs
