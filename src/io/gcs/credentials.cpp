#include "io/gcs/credentials.h"

#include <fstream>

#include "core/fail.h"
#include "io/file.h"
#include "io/gcs/libraries.h"

namespace lockstep::gcs {
namespace {

std::string text_field(const Config& file, const char* key) {
  return file[key].is_text() ? file[key].text() : "";
}

/// The parser's own message would quote the text, and so the secret.
Config parse_secret(const std::string& json) {
  try {
    return Config::parse(json);
  } catch (const Error&) {
    fail("it is not valid JSON");
  }
}

Credentials read_credentials(const std::string& path) {
  require(is_local(path), "it must be a local file");
  const Config file = parse_secret(read_prefix(path, size_t{1} << 20));
  const std::string url = text_field(file, "token_uri");
  return {url.empty() ? "https://oauth2.googleapis.com/token" : url, file};
}

void check_credentials(const Credentials& credentials) {
  const std::string type = text_field(credentials.file, "type");
  require(type == "service_account" || type == "authorized_user",
          "their type is \"{}\"; only service_account and authorized_user are supported",
          type.substr(0, 40));
  for (const char* key : type == "service_account"
                             ? std::vector{"client_email", "private_key"}
                             : std::vector{"client_id", "client_secret", "refresh_token"})
    require(!text_field(credentials.file, key).empty(), "they have no {}", key);
  const std::string universe = text_field(credentials.file, "universe_domain");
  require(universe.empty() || universe == "googleapis.com",
          "their universe_domain is {}; only googleapis.com is supported", universe);
  const std::string& url = credentials.token_url;
  require(url.starts_with("https://") || (url.starts_with("http://") && is_loopback(url)),
          "their token_uri must start with https://");
}

std::string gcloud_login_file() {
  const std::string folder = environment("CLOUDSDK_CONFIG");
  return (folder.empty() ? environment("HOME") + "/.config/gcloud" : folder) +
         "/application_default_credentials.json";
}

std::string base64_url(std::string_view bytes) {
  std::string encoded = base64(bytes);
  std::replace(encoded.begin(), encoded.end(), '+', '-');
  std::replace(encoded.begin(), encoded.end(), '/', '_');
  return encoded.substr(0, encoded.find('='));
}

std::string sign_rs256(const std::string& pem, const std::string& message) {
  const Crypto& ssl = crypto();
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(ssl.new_source(pem.data(), count_of(pem)),
                                                         ssl.free_source);
  pem_password_cb* const never_ask = [](char*, int, int, void*) { return 0; };
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      ssl.read_key(source.get(), nullptr, never_ask, nullptr), ssl.free_key);
  require(key != nullptr && ssl.type_of_key(key.get()) == EVP_PKEY_RSA,
          "the private_key of the credentials is not an RSA key in PEM form");
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> signer(ssl.new_signer(),
                                                                       ssl.free_signer);
  // A signature is as long as the key's modulus, which the text holds.
  size_t size = pem.size();
  std::string signature(size, '\0');
  require(ssl.start_signing(signer.get(), nullptr, ssl.sha256(), nullptr, key.get()) == 1 &&
              ssl.sign(signer.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                       reinterpret_cast<const unsigned char*>(message.data()), message.size()) == 1,
          "the private_key of the credentials could not sign");
  return signature.substr(0, size);
}

/// A JSON Web Token by which a service account asks for access.
std::string signed_assertion(const Credentials& credentials) {
  Config header = Config::object({{"alg", "RS256"}, {"typ", "JWT"}});
  if (credentials.file.has("private_key_id")) header.set("kid", credentials.file["private_key_id"]);
  const int64_t now = std::time(nullptr);
  const Config claims =
      Config::object({{"iss", credentials.file["client_email"]},
                      {"scope", "https://www.googleapis.com/auth/devstorage.read_write"},
                      {"aud", credentials.token_url},
                      {"iat", now},
                      {"exp", now + 3600}});
  const std::string message = base64_url(header.dump()) + "." + base64_url(claims.dump());
  return message + "." + base64_url(sign_rs256(credentials.file["private_key"].text(), message));
}

/// Adds what it sends to `secrets`.
std::string token_form(const Credentials& credentials, std::vector<std::string>& secrets) {
  std::string form;
  const auto add = [&](const char* key, const std::string& value) {
    form += text("&{}={}", key, percent_encoded(value));
    append(secrets, std::array{value, percent_encoded(value)});
  };
  if (credentials.file["type"] == Config("service_account")) {
    add("assertion", signed_assertion(credentials));
    return "grant_type=" + percent_encoded("urn:ietf:params:oauth:grant-type:jwt-bearer") + form;
  }
  for (const char* key : {"client_id", "client_secret", "refresh_token"})
    add(key, credentials.file[key].text());
  return "grant_type=refresh_token" + form;
}

}  // namespace

std::optional<Credentials> find_credentials(bool for_emulator,
                                            const std::string& product_name_file) {
  const std::string named = environment("GOOGLE_APPLICATION_CREDENTIALS");
  const std::string path = named.empty() ? gcloud_login_file() : named;
  if (!named.empty() || (is_local(path) && file_exists(path))) {
    return with_context("the credentials in " + path, [&]() -> std::optional<Credentials> {
      Credentials credentials = read_credentials(path);
      const bool is_unused = for_emulator && !is_loopback(credentials.token_url);
      if (!is_unused || !named.empty()) check_credentials(credentials);
      return is_unused ? std::nullopt : std::optional(credentials);
    });
  }
  std::string host = environment("GCE_METADATA_HOST");
  std::string product;
  std::getline(std::ifstream(product_name_file), product);
  if (host.empty() && product.starts_with("Google")) host = "metadata.google.internal";
  const std::string url =
      text("http://{}/computeMetadata/v1/instance/service-accounts/default/token", host);
  if (for_emulator && (host.empty() || !is_loopback(url))) return std::nullopt;
  require(!host.empty(),
          "there are no Google Cloud credentials. Set GOOGLE_APPLICATION_CREDENTIALS to a service "
          "account's key, or run `gcloud auth application-default login`");
  return Credentials{url};
}

std::string TokenCache::authorize(Request& request) {
  const std::scoped_lock lock(mutex_);
  if (credentials_ && (token_.empty() || std::chrono::system_clock::now() >= refresh_at_))
    refresh();
  if (!credentials_) return "";
  request.headers.push_back("Authorization: Bearer " + token_);
  const std::string project = text_field(credentials_->file, "quota_project_id");
  if (!project.empty()) request.headers.push_back("X-Goog-User-Project: " + project);
  return token_;
}

void TokenCache::forget(const std::string& token) {
  const std::scoped_lock lock(mutex_);
  if (token == token_) token_.clear();
}

void TokenCache::refresh() {
  if (!credentials_) return;
  const Credentials credentials = *credentials_;
  const bool from_metadata = credentials.file.is_null();
  std::vector<std::string> secrets;
  const std::string form = from_metadata ? "" : token_form(credentials, secrets);
  const Request request{
      .method = from_metadata ? "GET" : "POST",
      .url = credentials.token_url,
      .headers = {from_metadata ? "Metadata-Flavor: Google"
                                : "Content-Type: application/x-www-form-urlencoded"},
      .body = form,
      .bypasses_proxy = from_metadata};
  Response response = send_once(request);
  // An emulator needs no token, so it does not wait for a metadata server that is not there.
  const bool never_served = refresh_at_ == std::chrono::system_clock::time_point();
  if (for_emulator_ && from_metadata && never_served &&
      (response.status == 0 || response.status == 404))
    return credentials_.reset();
  if (response.is_transient) response = patiently([&] { return send_once(request); });
  response.secrets = secrets;

  with_context("no access token came from " + credentials.token_url, [&] {
    require(response.succeeded(), "{}", response.describe());
    const Config answer = parse_secret(response.body);
    token_ = text_field(answer, "access_token");
    require(!token_.empty(), "the answer has no access_token");
    const Config& given = answer["expires_in"];
    const double life =
        given.is_number() && given.number() >= 0 ? std::min(given.number(), 86400.0) : 3600;
    refresh_at_ = std::chrono::system_clock::now() +
                  std::chrono::seconds(static_cast<int64_t>(std::max(life - 180, life / 2)));
  });
}

}  // namespace lockstep::gcs
