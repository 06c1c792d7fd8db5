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

Config keras_object(const std::string& module, const std::string& class_name, Config config);
/// Describes a function of the user's, which no file can hold.
Config unsaveable(const std::string& kind);
/// Whether a config holds an `unsaveable` anywhere.
bool holds_unsaveable(const Config& config);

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

template <class Handle>
Handle make_from_catalog(const Catalog<Handle>& catalog, std::string_view kind,
                         const Config& description) {
  const std::string name = described_name(description);
  if (const auto* entry = find_entry(catalog, name)) {
    return with_context(text("{} {}", kind, name),
                        [&] { return entry->make(described_options(description)); });
  }
  std::vector<std::string> known;
  for (const CatalogEntry<Handle>& entry : catalog) known.push_back(entry.names.front());
  fail("unknown {} \"{}\"; the known ones are {}", kind, name, join(known));
}

/// Checks the options, and describes the object that they make.
template <class Options>
Config describe_object(const std::string& module, const std::string& class_name,
                       const Options& options) {
  return keras_object(module, class_name,
                      with_context(class_name, [&] { return Fields::write(options); }));
}

}  // namespace lockstep
