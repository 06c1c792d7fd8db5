#include "io/gcs/http.h"

#include <arpa/inet.h>

#include <atomic>
#include <charconv>
#include <cmath>
#include <memory>
#include <random>
#include <thread>

#include "core/environment.h"
#include "core/fail.h"
#include "io/gcs/libraries.h"
#include "lockstep/config.h"

namespace lockstep::gcs {
namespace {

constexpr size_t kLongestAnswer = size_t{64} << 20;
constexpr long kSlowestBytesPerSecond = 10'000;

std::atomic<bool> any_server_answered = false;

int patience_seconds() {
  constexpr const char* kName = "LOCKSTEP_STORAGE_TIMEOUT";
  const std::string given = environment_value(kName);
  int seconds = 60;
  const char* const end = given.data() + given.size();
  const auto parsed = std::from_chars(given.data(), end, seconds);
  require(given.empty() || (parsed.ptr == end && parsed.ec == std::errc() && seconds > 0),
          "{} must be a whole number of seconds above 0, got \"{}\"", kName, given);
  return seconds;
}

/// Each thread keeps one, and with it its open connections.
CURL* fresh_curl_handle() {
  thread_local const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(
      curl().started == CURLE_OK ? curl().easy_init() : nullptr, curl().easy_cleanup);
  require(handle != nullptr, "libcurl could not be started");
  curl().easy_reset(handle.get());
  return handle.get();
}

struct Exchange {
  CURL* handle;
  const Request& request;
  Response response{};

  static size_t on_header(char* data, size_t /*one*/, size_t size, Exchange* self) {
    const std::string_view line(data, size);
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) return size;
    std::string name(line.substr(0, colon));
    for (char& letter : name) letter = std::tolower(static_cast<unsigned char>(letter));
    const std::string_view value =
        line.substr(std::min(size, line.find_first_not_of(' ', colon + 1)));
    self->response.headers[name] = value.substr(0, value.find_last_not_of("\r\n ") + 1);
    return size;
  }

  static size_t on_body(char* data, size_t /*one*/, size_t size, Exchange* self) {
    Response& response = self->response;
    const std::span<char> target = self->request.target;
    curl().easy_getinfo(self->handle, CURLINFO_RESPONSE_CODE, &response.status);
    if (target.empty() || response.status / 100 != 2) {
      if (response.body.size() + size > kLongestAnswer) return 0;
      response.body.append(data, size);
    } else {
      if (size > target.size() - response.received) return 0;
      std::copy_n(data, size, target.data() + response.received);
      response.received += size;
    }
    return size;
  }
};

bool may_pass(CURLcode code, long status) {
  if (code == CURLE_OK) return contains(std::array{408, 429, 500, 502, 503, 504}, status);
  return !contains(std::array{CURLE_UNSUPPORTED_PROTOCOL, CURLE_URL_MALFORMAT, CURLE_WRITE_ERROR,
                              CURLE_PEER_FAILED_VERIFICATION, CURLE_SSL_CACERT_BADFILE},
                   code);
}

/// What a JSON answer of Cloud Storage or of OAuth says is wrong.
std::string complaint_in(const std::string& body) {
  try {
    const Config answer = Config::parse(body);
    std::vector<std::string> parts;
    for (const Config& part :
         {answer["error"], answer["error"]["message"], answer["error_description"]}) {
      if (part.is_text()) parts.push_back(part.text());
    }
    return join(parts, ": ");
  } catch (const Error&) {
    return "";
  }
}

}  // namespace

std::string Response::header(const std::string& name) const {
  return headers.contains(name) ? headers.at(name) : "";
}

std::string Response::describe() const {
  if (!failure.empty()) return failure;
  std::string said = complaint_in(body);
  for (const std::string& secret : secrets) {
    for (size_t at = 0; !secret.empty() && (at = said.find(secret, at)) != std::string::npos;)
      at = said.replace(at, secret.size(), "***").find_first_not_of('*', at);
  }
  std::replace_if(
      said.begin(), said.end(), [](unsigned char c) { return c < ' '; }, ' ');
  return text("HTTP {}{}{}", status, said.empty() ? "" : ": ", said.substr(0, 500));
}

Response send_once(const Request& request) {
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl().slist_append(nullptr, "Expect:"), curl().slist_free_all);
  for (const std::string& header : request.headers) {
    require(std::all_of(header.begin(), header.end(), [](char c) { return c >= ' ' && c <= '~'; }),
            "the header {} would hold a character that is not allowed",
            header.substr(0, header.find(':')));
    headers.reset(curl().slist_append(headers.release(), header.c_str()));
  }
  CURL* const handle = fresh_curl_handle();
  Exchange exchange{handle, request};
  const auto set = [&](CURLoption option, auto value) {
    curl().easy_setopt(handle, option, value);
  };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_USERAGENT, "lockstep");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_BUFFERSIZE, long{CURL_MAX_READ_SIZE});
  if (request.bypasses_proxy || is_loopback(request.url)) set(CURLOPT_PROXY, "");
  if (request.method == "POST" || request.method == "PUT") {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
  }
  const long stall = std::max(patience_seconds() / 3, 1);
  const auto bytes = static_cast<long>(request.body.size() + request.target.size());
  set(CURLOPT_CONNECTTIMEOUT, stall);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, stall);
  set(CURLOPT_TIMEOUT, stall + bytes / kSlowestBytesPerSecond);
  set(CURLOPT_HEADERFUNCTION, Exchange::on_header);
  set(CURLOPT_HEADERDATA, &exchange);
  set(CURLOPT_WRITEFUNCTION, Exchange::on_body);
  set(CURLOPT_WRITEDATA, &exchange);

  const CURLcode code = curl().easy_perform(handle);
  Response& response = exchange.response;
  curl().easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &response.status);
  if (code != CURLE_OK) {
    response.failure = code == CURLE_WRITE_ERROR ? "the answer is longer than expected"
                                                 : curl().easy_strerror(code);
  }
  response.is_transient = may_pass(code, response.status);
  if (response.status != 0) any_server_answered = true;
  return std::move(response);
}

bool Backoff::wait_after(const Response& response) {
  using Seconds = std::chrono::duration<double>;
  // If nothing has ever answered, the address is more likely wrong than down.
  const int patience = any_server_answered ? patience_seconds() : ceil_div(patience_seconds(), 6);
  const double left = patience - Seconds(std::chrono::steady_clock::now() - start_).count();
  if (left <= 0 && failures_ > 0) return false;
  // The jitter keeps the hosts of a job from coming back together.
  std::random_device entropy;
  const double jitter = std::uniform_real_distribution(0.5, 1.0)(entropy);
  const double pause = std::min(0.1 * std::pow(2, failures_++), 16.0) * jitter;
  const double asked = std::strtol(response.header("retry-after").c_str(), nullptr, 10);
  std::this_thread::sleep_for(Seconds(std::min(std::max(pause, asked), left)));
  return true;
}

Response patiently(const std::function<Response()>& attempt) {
  for (Backoff backoff;;) {
    Response response = attempt();
    if (!response.is_transient || !backoff.wait_after(response)) return response;
  }
}

std::string percent_encoded(std::string_view bytes) {
  // To curl, a length of 0 means up to the first NUL.
  if (bytes.empty()) return "";
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl().easy_escape(nullptr, bytes.data(), count_of(bytes)), curl().free);
  require(encoded != nullptr, "{} bytes are too many for a URL or a form", bytes.size());
  return encoded.get();
}

std::string base64(std::string_view bytes) {
  std::string encoded(4 * ceil_div(std::ssize(bytes), 3) + 1, '\0');
  encoded.resize(crypto().encode_base64(reinterpret_cast<unsigned char*>(encoded.data()),
                                        reinterpret_cast<const unsigned char*>(bytes.data()),
                                        count_of(bytes)));
  return encoded;
}

bool is_loopback(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl().url(),
                                                                   curl().url_cleanup);
  char* part = nullptr;
  if (curl().url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK ||
      curl().url_get(parsed.get(), CURLUPART_HOST, &part, 0) != CURLUE_OK)
    return false;
  const std::string host = part;
  curl().free(part);
  in_addr address{};
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && inet_pton(AF_INET, host.c_str(), &address) == 1);
}

}  // namespace lockstep::gcs
