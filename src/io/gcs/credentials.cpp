#include "io/gcs/credentials.h"

#include <fstream>

#include "core/environment.h"
#include "core/fail.h"
#include "io/file.h"
#include "io/gcs/http.h"

namespace lockstep::gcs {
namespace {

/// Each type of credentials, with the members that it needs.
const std::map<std::string, std::vector<const char*>>& types_of_credentials() {
  static const std::map<std::string, std::vector<const char*>> types = {
      {"authorized_user", {"client_id", "client_secret", "refresh_token"}},
      {"external_account", {"audience", "subject_token_type"}},
      {"external_account_authorized_user", {"client_id", "refresh_token", "token_url"}},
      {"impersonated_service_account", {"service_account_impersonation_url"}},
      {"service_account", {"client_email", "private_key"}}};
  return types;
}

bool has_source_credentials(const Config& file) {
  return text_field(file, "type") == "impersonated_service_account";
}

/// Those to which secrets are sent.
std::vector<std::string> token_urls(const Config& file) {
  std::vector<std::string> urls = {
      token_url_of(has_source_credentials(file) ? file["source_credentials"] : file)};
  const std::string impersonation = text_field(file, "service_account_impersonation_url");
  if (!impersonation.empty()) urls.push_back(impersonation);
  return urls;
}

bool stays_on_this_machine(const Config& file) {
  const Config& own = has_source_credentials(file) ? file["source_credentials"] : file;
  const std::string source = text_field(own["credential_source"], "url");
  return std::ranges::all_of(token_urls(file), is_loopback) &&
         (source.empty() || is_loopback(source));
}

void check_subject_source(const Config& source) {
  for (const auto& [key, what] :
       {std::pair("environment_id", "AWS"), std::pair("executable", "an executable"),
        std::pair("certificate", "a certificate")}) {
    require(source[key].is_null(),
            "their credential_source is {}; only a file or a url is supported", what);
  }
  const std::string path = text_field(source, "file");
  const std::string url = text_field(source, "url");
  require(path.empty() != url.empty(), "their credential_source needs either a file or a url");
  require(is_local(path), "the file of their credential_source must be local");
  require(url.empty() || url.starts_with("https://") || url.starts_with("http://"),
          "the url of their credential_source must start with https:// or http://");
  const std::string format = text_field(source["format"], "type");
  require(format.empty() || format == "text" || format == "json",
          "the format of their credential_source must be text or json, got \"{}\"",
          format.substr(0, 40));
}

void check_credentials(const Config& file) {
  const std::string type = text_field(file, "type");
  std::vector<std::string> known;
  for (const auto& entry : types_of_credentials()) known.push_back(entry.first);
  require(contains(known, type), "their type is \"{}\"; those supported are {}", type.substr(0, 40),
          join(known));
  for (const char* key : types_of_credentials().at(type))
    require(!text_field(file, key).empty(), "they have no {}", key);
  const std::string universe = text_field(file, "universe_domain");
  require(universe.empty() || universe == "googleapis.com",
          "their universe_domain is {}; only googleapis.com is supported", universe);
  if (type == "external_account") check_subject_source(file["credential_source"]);
  if (has_source_credentials(file)) {
    with_context("source_credentials", [&] {
      require(text_field(file["source_credentials"], "service_account_impersonation_url").empty(),
              "they impersonate too; name the accounts in between as delegates");
      check_credentials(file["source_credentials"]);
    });
  }
  for (const std::string& url : token_urls(file)) {
    require(url.starts_with("https://") || (url.starts_with("http://") && is_loopback(url)),
            "the address of their tokens, {}, must start with https://", url);
  }
}

std::string gcloud_login_file() {
  const std::string folder = environment_value("CLOUDSDK_CONFIG");
  return (folder.empty() ? environment_value("HOME") + "/.config/gcloud" : folder) +
         "/application_default_credentials.json";
}

/// Google's libraries also ask the metadata server on any machine. We ask only where something
/// says that there is one.
bool is_on_google_cloud(const std::string& product_name_file) {
  if (environment_value("NO_GCE_CHECK") == "true") return false;
  std::string product;
  std::getline(std::ifstream(product_name_file), product);
  // Cloud Run and App Engine have sandboxes without DMI.
  return product.starts_with("Google") ||
         std::ranges::any_of(
             std::array{"K_SERVICE", "CLOUD_RUN_JOB", "CLOUD_RUN_WORKER_POOL", "GAE_INSTANCE"},
             [](const char* name) { return !environment_value(name).empty(); });
}

}  // namespace

std::string text_field(const Config& object, const std::string& key) {
  return object[key].is_text() ? object[key].text() : "";
}

Config parse_secret(const std::string& json) {
  try {
    return Config::parse(json);
  } catch (const Error&) {
    fail("it is not valid JSON");
  }
}

std::string token_url_of(const Config& file) {
  const bool is_external = text_field(file, "type").starts_with("external_account");
  std::string url = text_field(file, is_external ? "token_url" : "token_uri");
  if (!url.empty()) return url;
  return is_external ? "https://sts.googleapis.com/v1/token"
                     : "https://oauth2.googleapis.com/token";
}

std::optional<Credentials> find_credentials(bool for_emulator,
                                            const std::string& product_name_file) {
  const std::string named = environment_value("GOOGLE_APPLICATION_CREDENTIALS");
  const std::string path = named.empty() ? gcloud_login_file() : named;
  if (!named.empty() || (is_local(path) && file_exists(path))) {
    return with_context("the credentials in " + path, [&]() -> std::optional<Credentials> {
      require(is_local(path), "it must be a local file");
      const Config file = parse_secret(read_prefix(path, size_t{1} << 20));
      const bool is_unused = for_emulator && !stays_on_this_machine(file);
      if (!is_unused || !named.empty()) check_credentials(file);
      if (is_unused) return std::nullopt;
      return Credentials{token_urls(file).back(), file};
    });
  }
  std::string host = environment_value("GCE_METADATA_HOST");
  if (host.empty() && is_on_google_cloud(product_name_file)) host = "metadata.google.internal";
  const std::string url =
      text("http://{}/computeMetadata/v1/instance/service-accounts/default/token", host);
  if (for_emulator && (host.empty() || !is_loopback(url))) return std::nullopt;
  require(!host.empty(),
          "there are no Google Cloud credentials. Set GOOGLE_APPLICATION_CREDENTIALS to a service "
          "account's key, or run `gcloud auth application-default login`. In a sandbox on Google "
          "Cloud, such as GKE's, set GCE_METADATA_HOST=metadata.google.internal");
  return Credentials{url};
}

}  // namespace lockstep::gcs
