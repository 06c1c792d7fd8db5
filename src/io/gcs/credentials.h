#pragma once

#include <optional>

#include "lockstep/config.h"

namespace lockstep::gcs {

/// Where access tokens come from.
struct Credentials {
  std::string token_url;
  /// A key, a login or a federation, as Google's tools write them. Null for the metadata server.
  Config file{};
};

/// Application Default Credentials, found without any connection. Throws if there are none.
///
/// For an emulator, only credentials whose tokens come from this machine count, and none is fine:
/// a real token must not go to it.
std::optional<Credentials> find_credentials(
    bool for_emulator, const std::string& product_name_file = "/sys/class/dmi/id/product_name");

/// Where the credentials of a file are exchanged for a token.
std::string token_url_of(const Config& file);
/// Empty unless the member is text.
std::string text_field(const Config& object, const std::string& key);
/// As Config::parse, whose own message would quote the text.
Config parse_secret(const std::string& json);

}  // namespace lockstep::gcs
