#include "core/shared_library.h"

#include <dlfcn.h>

#include "core/fail.h"

namespace lockstep {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names, std::string advice, Scope scope)
    : advice_(std::move(advice)) {
  const int mode = RTLD_NOW | (scope == Scope::Global ? RTLD_GLOBAL : RTLD_LOCAL);
  std::vector<std::string> reasons;
  for (const bool may_load : {false, true}) {
    for (const std::string& name : names) {
      if (void* const handle = dlopen(name.c_str(), may_load ? mode : mode | RTLD_NOLOAD)) {
        handle_ = scope == Scope::Global ? RTLD_DEFAULT : handle;
        name_ = name;
        return;
      }
      if (may_load) reasons.emplace_back(dlerror());
    }
  }
  fail("{} ({})", advice_, join(reasons, "; "));
}

void* SharedLibrary::find(const char* symbol) const { return dlsym(handle_, symbol); }

void* SharedLibrary::get(const char* symbol) const {
  void* const address = find(symbol);
  require(address != nullptr, "{} ({} has no {})", advice_, name_, symbol);
  return address;
}

}  // namespace lockstep
