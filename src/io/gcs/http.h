#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/numbers.h"

namespace lockstep::gcs {

struct Request {
  std::string method = "GET";
  std::string url;
  std::vector<std::string> headers{};
  std::string_view body{};
  /// Where the body of a success goes, if not into the response.
  std::span<char> target{};
  bool bypasses_proxy = false;
};

struct Response {
  /// 0 if no answer came.
  long status = 0;
  /// Why the exchange did not finish; empty if it did.
  std::string failure;
  /// Whether trying again could help.
  bool is_transient = false;
  /// By their names in lower case.
  std::map<std::string, std::string> headers;
  std::string body;
  /// The bytes put into the request's target.
  size_t received = 0;
  /// What the request held that no message may show, even if the server repeats it.
  std::vector<std::string> secrets;

  bool succeeded() const { return failure.empty() && status / 100 == 2; }
  std::string header(const std::string& name) const;
  /// For an error: the status, and what the server said.
  std::string describe() const;
};

/// One attempt, under a deadline. Follows no redirect.
Response send_once(const Request& request);

/// Spaces out the attempts of one operation.
class Backoff {
 public:
  /// Sleeps, longer each time. Returns false instead once there has been no progress for too long.
  bool wait_after(const Response& response);
  void note_progress() { *this = {}; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int failures_ = 0;
};

/// Calls `attempt` again while its answer is transient, and returns the last.
Response patiently(const std::function<Response()>& attempt);

/// For any part of a URL or a form.
std::string percent_encoded(std::string_view bytes);
std::string base64(std::string_view bytes);
bool is_loopback(const std::string& url);

}  // namespace lockstep::gcs
