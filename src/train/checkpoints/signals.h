#pragma once

namespace lockstep {

/// While any of these lives, SIGINT and SIGTERM are only noted. A second SIGINT acts at once, for
/// a user who will not wait.
class SignalCatcher {
 public:
  SignalCatcher();
  /// Puts the earlier handlers back, and gives them a signal that nobody acted on.
  ~SignalCatcher();
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;

  /// 0 if none has come.
  static int caught();
  static void mark_handled();
};

}  // namespace lockstep
