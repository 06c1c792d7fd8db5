#pragma once

#include <string>
#include <vector>

namespace lockstep {

/// A library that is loaded only by the programs that come to need it. It is never unloaded.
class SharedLibrary {
 public:
  enum class Scope {
    Private,
    /// Later libraries see its symbols, and the program's own definitions come before them.
    Global
  };

  /// Takes the first of `names` that is loaded already, or else the first that loads. `advice`
  /// ends the errors, and says what to install.
  SharedLibrary(const std::vector<std::string>& names, std::string advice,
                Scope scope = Scope::Private);

  /// Null if it has no such symbol.
  void* find(const char* symbol) const;
  /// Throws instead.
  void* get(const char* symbol) const;
  const std::string& name() const { return name_; }

 private:
  void* handle_ = nullptr;
  std::string name_;
  std::string advice_;
};

/// Declares a member that points to a function of a header, from the member `library` before it.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LOCKSTEP_IMPORT(member, function) \
  decltype(&(function)) member = reinterpret_cast<decltype(&(function))>(library.get(#function))
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace lockstep
