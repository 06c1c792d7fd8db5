#pragma once

#include <pjrt_c_api.h>

#include <array>
#include <memory>
#include <string>

#include "core/fail.h"

namespace lockstep::pjrt {

/// The arguments of one call, zeroed, with room to spare: a plugin newer than our header refuses a
/// struct smaller than its own, and takes the zeros as the defaults of its new fields.
template <class Struct>
struct Arguments : Struct {
  Arguments() : Struct{} { this->struct_size = sizeof(Arguments); }

  std::array<std::byte, 256> newer_fields{};
};

template <class Object>
using Owned = std::unique_ptr<Object, std::function<void(Object*)>>;

/// A loaded plugin. It is never unloaded, since XLA's threads outlive its clients.
class Plugin {
 public:
  static const Plugin& load(const std::string& path);

  /// Throws the plugin's error.
  template <class Struct>
  void call(PJRT_Error* (*PJRT_Api::*function)(Struct*), Arguments<Struct>& arguments) const {
    const auto* const end = reinterpret_cast<const std::byte*>(&(api_->*function) + 1);
    require(end <= reinterpret_cast<const std::byte*>(api_) + api_->struct_size &&
                api_->*function != nullptr,
            "the PJRT plugin {} (API {}) lacks a function that is needed", path_, version());
    throw_if_error((api_->*function)(&arguments));
  }

  /// Calls a function that reads one field, and returns all of them.
  template <class Struct, class Object>
  Arguments<Struct> ask(PJRT_Error* (*PJRT_Api::*function)(Struct*), Object* Struct::*field,
                        std::type_identity_t<Object>* object) const {
    Arguments<Struct> arguments;
    arguments.*field = object;
    call(function, arguments);
    return arguments;
  }

  template <class Struct, class Object>
  Owned<Object> own(Object* object, PJRT_Error* (*PJRT_Api::*destroy)(Struct*),
                    Object* Struct::*field) const {
    return {object, [this, destroy, field](Object* doomed) {
              Arguments<Struct> arguments;
              arguments.*field = doomed;
              take_message((api_->*destroy)(&arguments));
            }};
  }
  Owned<PJRT_Buffer> own(PJRT_Buffer* buffer) const;
  Owned<PJRT_Event> own(PJRT_Event* event) const;

  void await(PJRT_Event* event) const;
  /// Holds on to `kept` until the event has come, without waiting for it.
  void keep_until(PJRT_Event* event, const Array& kept) const;
  const std::string& path() const { return path_; }
  std::string version() const;

 private:
  explicit Plugin(const std::string& path);
  std::string take_message(PJRT_Error* error) const;
  void throw_if_error(PJRT_Error* error) const;

  std::string path_;
  const PJRT_Api* api_ = nullptr;
};

}  // namespace lockstep::pjrt
