#pragma once

#include "lockstep/readers.h"

namespace lockstep {

/// Takes some features from a serialized `tf.train.Example`.
Element parse_example(std::string_view bytes, const Labelled<Feature>& features);
/// The names of its features, sorted.
std::vector<std::string> example_features(std::string_view bytes);

}  // namespace lockstep
