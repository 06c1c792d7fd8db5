#pragma once

#include <string>
#include <string_view>

#include "core/numbers.h"

namespace lockstep {

/// Any bytes, as the text of an element.
std::string xml_escaped(std::string_view rest);
std::string svg_text(double x, double y, std::string_view attributes, std::string_view contents);
/// On a white page of so many pixels.
std::string svg_document(int64_t width, int64_t height, std::string_view elements);

}  // namespace lockstep
