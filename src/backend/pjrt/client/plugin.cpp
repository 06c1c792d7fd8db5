#include "backend/pjrt/client/plugin.h"

#include <dlfcn.h>

#include <filesystem>
#include <map>
#include <mutex>

#include "backend/pjrt/discovery.h"

namespace lockstep::pjrt {

const Plugin& Plugin::load(const std::string& path) {
  static std::mutex mutex;
  static auto& plugins = *new std::map<std::string, Plugin>;
  std::error_code error;
  const std::string real_path = std::filesystem::canonical(path, error);
  require(!error, "cannot load the PJRT plugin {}: {}", path, error.message());
  const std::scoped_lock lock(mutex);
  if (!plugins.contains(real_path)) plugins.emplace(real_path, Plugin(real_path));
  return plugins.at(real_path);
}

Plugin::Plugin(const std::string& path) : path_(path) {
  prepare_to_load(path);
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("cannot load the PJRT plugin: {}", dlerror());
  const auto get_api = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"));
  require(get_api != nullptr, "{} is not a PJRT plugin: it has no GetPjrtApi", path);
  api_ = get_api();
  require(api_ != nullptr, "the PJRT plugin {} gave no API", path);
  require(api_->pjrt_api_version.major_version == PJRT_API_MAJOR,
          "the PJRT plugin {} has API {}, but we need {}.x", path, version(), PJRT_API_MAJOR);
  Arguments<PJRT_Plugin_Initialize_Args> arguments;
  call(&PJRT_Api::PJRT_Plugin_Initialize, arguments);
}

std::string Plugin::version() const {
  return text("{}.{}", api_->pjrt_api_version.major_version, api_->pjrt_api_version.minor_version);
}

std::string Plugin::take_message(PJRT_Error* error) const {
  if (error == nullptr) return "";
  Arguments<PJRT_Error_Message_Args> read;
  read.error = error;
  api_->PJRT_Error_Message(&read);
  std::string message(read.message, read.message_size);
  Arguments<PJRT_Error_Destroy_Args> destroy;
  destroy.error = error;
  api_->PJRT_Error_Destroy(&destroy);
  return message;
}

void Plugin::throw_if_error(PJRT_Error* error) const {
  if (error != nullptr)
    fail("the PJRT plugin {} says: {}", std::filesystem::path(path_).filename().string(),
         take_message(error));
}

Owned<PJRT_Buffer> Plugin::own(PJRT_Buffer* buffer) const {
  return own(buffer, &PJRT_Api::PJRT_Buffer_Destroy, &PJRT_Buffer_Destroy_Args::buffer);
}

Owned<PJRT_Event> Plugin::own(PJRT_Event* event) const {
  return own(event, &PJRT_Api::PJRT_Event_Destroy, &PJRT_Event_Destroy_Args::event);
}

void Plugin::await(PJRT_Event* event) const {
  if (event != nullptr) ask(&PJRT_Api::PJRT_Event_Await, &PJRT_Event_Await_Args::event, event);
}

void Plugin::keep_until(PJRT_Event* event, const Array& kept) const {
  if (event == nullptr) return;
  using Held = std::pair<const Plugin*, Array>;
  Arguments<PJRT_Event_OnReady_Args> arguments;
  arguments.event = event;
  arguments.user_arg = new Held(this, kept);
  // A failed transfer also fails whatever reads its buffer, which reports it.
  arguments.callback = [](PJRT_Error* error, void* given) {
    const std::unique_ptr<Held> held(static_cast<Held*>(given));
    held->first->take_message(error);
  };
  call(&PJRT_Api::PJRT_Event_OnReady, arguments);
}

}  // namespace lockstep::pjrt
