#include "io/gcs/tokens.h"

#include "core/environment.h"
#include "core/fail.h"
#include "io/file.h"
#include "io/gcs/libraries.h"

namespace lockstep::gcs {
namespace {

constexpr const char* kStorageScope = "https://www.googleapis.com/auth/devstorage.read_write";
/// What a token needs in order to ask for another account's.
constexpr const char* kPlatformScope = "https://www.googleapis.com/auth/cloud-platform";

struct Token {
  std::string value;
  double life_seconds = 3600;
};

/// A request for a token, with what no message about it may show.
struct TokenRequest {
  void add_field(const char* key, const std::string& value) {
    body += text("{}{}={}", body.empty() ? "" : "&", key, percent_encoded(value));
  }
  void add_secret(const char* key, const std::string& value) {
    add_field(key, value);
    append(secrets, std::array{value, percent_encoded(value)});
  }

  /// Returns the answer's body.
  std::string send() const {
    const Request request{.method = body.empty() ? "GET" : "POST",
                          .url = url,
                          .headers = headers,
                          .body = body,
                          // Only this machine and its metadata server are asked in the clear.
                          .bypasses_proxy = url.starts_with("http://")};
    Response response = patiently([&] { return send_once(request); });
    response.secrets = secrets;
    require(response.succeeded(), "{}", response.describe());
    return response.body;
  }

  std::string url;
  std::vector<std::string> headers{};
  std::string body{};
  std::vector<std::string> secrets{};
};

Config send_for_token(const TokenRequest& request, const char* member) {
  return with_context("no access token came from " + request.url, [&] {
    Config answer = parse_secret(request.send());
    require(!text_field(answer, member).empty(), "the answer has no {}", member);
    return answer;
  });
}

Token token_in(const Config& answer) {
  const Config& life = answer["expires_in"];
  return {answer["access_token"].text(),
          life.is_number() && life.number() >= 0 ? life.number() : 3600};
}

void add_authorization(std::vector<std::string>& headers, const std::string& token,
                       const Config& file) {
  headers.push_back("Authorization: Bearer " + token);
  std::string project = environment_value("GOOGLE_CLOUD_QUOTA_PROJECT");
  if (project.empty()) project = text_field(file, "quota_project_id");
  if (!project.empty()) headers.push_back("X-Goog-User-Project: " + project);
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
std::string signed_assertion(const Config& file, const char* scope) {
  Config header = Config::object({{"alg", "RS256"}, {"typ", "JWT"}});
  if (file.has("private_key_id")) header.set("kid", file["private_key_id"]);
  const int64_t now = std::time(nullptr);
  const Config claims = Config::object({{"iss", file["client_email"]},
                                        {"scope", scope},
                                        {"aud", token_url_of(file)},
                                        {"iat", now},
                                        {"exp", now + 3600}});
  const std::string message = base64_url(header.dump()) + "." + base64_url(claims.dump());
  return message + "." + base64_url(sign_rs256(file["private_key"].text(), message));
}

/// What another provider says of who we are. It is read anew each time, since it expires too.
std::string subject_token(const Config& source) {
  const std::string path = text_field(source, "file");
  TokenRequest request{text_field(source, "url")};
  if (source["headers"].is_object()) {
    for (const std::string& name : source["headers"].keys()) {
      const std::string value = text_field(source["headers"], name);
      request.headers.push_back(name + ": " + value);
      append(request.secrets, std::array{value, value.substr(value.rfind(' ') + 1)});
    }
  }
  const std::string place = path.empty() ? request.url.substr(0, request.url.find('?')) : path;
  return with_context("no subject token came from " + place, [&] {
    std::string token = path.empty() ? request.send() : read_prefix(path, size_t{1} << 20);
    if (text_field(source["format"], "type") == "json") {
      const std::string member = text_field(source["format"], "subject_token_field_name");
      token = text_field(parse_secret(token), member);
      require(!token.empty(), "it has no \"{}\"", member);
    }
    token.erase(token.find_last_not_of(" \t\r\n") + 1);
    require(!token.empty(), "it is empty");
    return token;
  });
}

/// OAuth's token exchange, RFC 8693.
void add_exchange(TokenRequest& request, const Config& file, const char* scope) {
  request.add_field("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange");
  request.add_field("requested_token_type", "urn:ietf:params:oauth:token-type:access_token");
  request.add_field("scope", scope);
  for (const char* key : {"audience", "subject_token_type"})
    request.add_field(key, file[key].text());
  request.add_secret("subject_token", subject_token(file["credential_source"]));
  const std::string project = text_field(file, "workforce_pool_user_project");
  if (!project.empty() && text_field(file, "client_id").empty())
    request.add_field("options", Config::object({{"userProject", project}}).dump());
}

/// The token of the file's own identity. Its server may replace the file's refresh token.
Token own_token(Config& file, const char* scope) {
  const std::string type = file["type"].text();
  TokenRequest request{token_url_of(file), {"Content-Type: application/x-www-form-urlencoded"}};
  if (type == "service_account") {
    request.add_field("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
    request.add_secret("assertion", signed_assertion(file, scope));
  } else if (type == "external_account") {
    add_exchange(request, file, scope);
  } else {
    request.add_field("grant_type", "refresh_token");
    request.add_secret("refresh_token", file["refresh_token"].text());
  }
  const std::string client = text_field(file, "client_id");
  const std::string secret = text_field(file, "client_secret");
  if (type == "authorized_user") {
    request.add_field("client_id", client);
    request.add_secret("client_secret", secret);
  } else if (type != "service_account" && !client.empty()) {
    const std::string login = base64(client + ":" + secret);
    request.headers.push_back("Authorization: Basic " + login);
    append(request.secrets, std::array{secret, login});
  }
  const Config answer = send_for_token(request, "access_token");
  if (!text_field(answer, "refresh_token").empty())
    file.set("refresh_token", answer["refresh_token"]);
  return token_in(answer);
}

/// The token of the service account that `file` names, on the word of `source`.
Token impersonate(const Config& file, Config& source) {
  const Config& asked = file["service_account_impersonation"]["token_lifetime_seconds"];
  const double life = asked.is_number() ? asked.number() : 3600;
  Config body = Config::object(
      {{"scope", Config::list({kStorageScope})}, {"lifetime", text("{:.0f}s", life)}});
  if (file["delegates"].is_list()) body.set("delegates", file["delegates"]);
  const std::string token = own_token(source, kPlatformScope).value;
  TokenRequest request{file["service_account_impersonation_url"].text(),
                       {"Content-Type: application/json"},
                       body.dump(),
                       {token}};
  add_authorization(request.headers, token, source);
  return {send_for_token(request, "accessToken")["accessToken"].text(), life};
}

Token fresh_token(Credentials& credentials) {
  Config& file = credentials.file;
  if (file.is_null()) {
    const TokenRequest request{credentials.token_url, {"Metadata-Flavor: Google"}};
    return token_in(send_for_token(request, "access_token"));
  }
  if (file["type"].text() == "impersonated_service_account") {
    Config source = file["source_credentials"];
    Token token = impersonate(file, source);
    file.set("source_credentials", source);
    return token;
  }
  return text_field(file, "service_account_impersonation_url").empty()
             ? own_token(file, kStorageScope)
             : impersonate(file, file);
}

/// An emulator needs no token, so it does not wait for a metadata server that is not there.
std::optional<Token> token_for_emulator(Credentials& credentials) {
  const Response response = send_once({.url = credentials.token_url,
                                       .headers = {"Metadata-Flavor: Google"},
                                       .bypasses_proxy = true});
  if (response.status == 0 || response.status == 404) return std::nullopt;
  return fresh_token(credentials);
}

}  // namespace

std::string TokenCache::authorize(Request& request) {
  const std::scoped_lock lock(mutex_);
  if (!credentials_) return "";
  const auto now = std::chrono::system_clock::now();
  if (token_.empty() || now >= refresh_at_) {
    const bool is_first = refresh_at_ == std::chrono::system_clock::time_point();
    const std::optional<Token> token = for_emulator_ && is_first && credentials_->file.is_null()
                                           ? token_for_emulator(*credentials_)
                                           : fresh_token(*credentials_);
    if (!token) {
      credentials_.reset();
      return "";
    }
    token_ = token->value;
    const double life = std::clamp(token->life_seconds, 0.0, 86400.0);
    refresh_at_ = now + std::chrono::seconds(static_cast<int64_t>(std::max(life - 180, life / 2)));
  }
  add_authorization(request.headers, token_, credentials_->file);
  return token_;
}

void TokenCache::forget(const std::string& token) {
  const std::scoped_lock lock(mutex_);
  if (token == token_) token_.clear();
}

bool TokenCache::uses_metadata_server() const {
  const std::scoped_lock lock(mutex_);
  return credentials_ && credentials_->file.is_null();
}

}  // namespace lockstep::gcs
