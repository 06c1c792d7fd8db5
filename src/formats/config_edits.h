#pragma once

#include <functional>
#include <initializer_list>
#include <string>

#include "lockstep/config.h"

// Small edits that the translations of Keras's configs share.
namespace lockstep {

/// A list or an object with `change` applied to each item. Other values stay as they are.
Config map_items(const Config& config, const std::function<Config(const Config&)>& change);
/// Applies `edit` to every object in a config, the innermost first.
Config edit_objects(const Config& config, const std::function<void(Config&)>& edit);

void erase_keys(Config& options, std::initializer_list<const char*> keys);
/// Does nothing if `from` is absent.
void rename_key(Config& options, const std::string& from, const std::string& to);
/// Adds a key to a description's extras.
void set_extra(Config& description, const char* key, const Config& value);
bool has_class(const Config& description, std::initializer_list<const char*> class_names);

}  // namespace lockstep
