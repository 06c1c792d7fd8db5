#pragma once

#include "lockstep/readers.h"

namespace lockstep {

/// Takes some features from a serialized `tf.train.Example`.
Element parse_example(std::string_view bytes, const Labelled<Feature>& features);
/// Throws if the bytes of one of these features cannot be read. Returns whether any is an image.
bool check_example_images(std::string_view bytes, const Labelled<Feature>& features);
/// The names of its features, sorted.
std::vector<std::string> example_features(std::string_view bytes);
/// Those whose bytes are neither an image nor a serialized tensor.
std::vector<std::string> raw_example_features(std::string_view bytes);

}  // namespace lockstep
