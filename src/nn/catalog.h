#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/fail.h"
#include "core/numbers.h"
#include "lockstep/fields.h"

// How Keras names objects in files: by a bare name, or as {"class_name": ..., "config": ...}.
namespace lockstep {

/// What Keras adds to a denominator, and keeps a probability away from 0 and 1 by.
inline constexpr double kKerasEpsilon = 1e-7;

/// A key of a description, beside "config", for what Keras has no word for. Keras passes over it.
inline constexpr const char* kExtras = "lockstep";

Config keras_object(const std::string& module, const std::string& class_name, Config config);
/// Describes a function of the user's, which no file can hold.
Config unsaveable(const std::string& kind);
/// Whether a config holds an `unsaveable` anywhere.
bool holds_unsaveable(const Config& config);

/// Whether it describes a class or a function that is not Keras's, whatever its name. HDF5 files
/// mostly do not say.
bool is_own_code(const Config& description);
bool is_function(const Config& description);
/// Why such a description cannot be run.
std::string own_code_refusal(std::string_view kind, const Config& description);

/// The bare name, the class or the function that a description gives.
std::string described_name(const Config& description);
/// Its options: null for a name or a function.
Config described_options(const Config& description);
/// Ignores case and underscores, so "he_normal" is "HeNormal".
bool same_name(std::string_view a, std::string_view b);
/// As Keras spells a class in names and paths: "Conv2D" is "conv2d", "MaxPooling2D" is
/// "max_pooling2d".
std::string snake_case(std::string_view class_name);

template <class Handle>
struct CatalogEntry {
  /// The class, then its other names.
  std::vector<std::string> names;
  std::function<Handle(const Config& options)> make;
};
template <class Handle>
using Catalog = std::vector<CatalogEntry<Handle>>;

/// Makes a class that has an options struct.
template <class Class>
Class from_options(const Config& options) {
  return Class(Fields::read<typename Class::Options>(options));
}

template <class Handle>
const CatalogEntry<Handle>* find_entry(const Catalog<Handle>& catalog, const std::string& name) {
  for (const CatalogEntry<Handle>& entry : catalog) {
    for (const std::string& known : entry.names) {
      if (same_name(known, name)) return &entry;
    }
  }
  return nullptr;
}

/// Whether a function that may be the user's is so. Until 3.16 only its name could tell: Keras's
/// own are spelled as their classes, so "mse" and "huber_loss" are none of them.
template <class Handle>
bool is_users_function(const Catalog<Handle>& catalog, const Config& description) {
  if (!is_function(description)) return false;
  const std::string name = described_name(description);
  const auto* entry = find_entry(catalog, name);
  return entry != nullptr && name != snake_case(entry->names.front());
}

/// Of most kinds Keras has only classes, so a function with the name of one is the user's.
template <class Handle>
Handle make_from_catalog(const Catalog<Handle>& catalog, std::string_view kind,
                         const Config& description, bool has_functions = false) {
  const std::string name = described_name(description);
  const bool is_own =
      is_own_code(description) ||
      (has_functions ? is_users_function(catalog, description) : is_function(description));
  if (const auto* entry = is_own ? nullptr : find_entry(catalog, name)) {
    return with_context(text("{} {}", kind, name),
                        [&] { return entry->make(described_options(description)); });
  }
  require(!holds_unsaveable(description), "the {} was a C++ function, which no file holds", kind);
  std::vector<std::string> known;
  for (const CatalogEntry<Handle>& entry : catalog) known.push_back(entry.names.front());
  fail("{}; the known ones are {}",
       is_own ? own_code_refusal(kind, description) : text("unknown {} \"{}\"", kind, name),
       join(known));
}

/// Checks the options, and describes the object that they make.
template <class Options>
Config describe_object(const std::string& module, const std::string& class_name,
                       const Options& options) {
  return keras_object(module, class_name,
                      with_context(class_name, [&] { return Fields::write(options); }));
}

}  // namespace lockstep
