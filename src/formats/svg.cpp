#include "formats/svg.h"

#include <array>
#include <bit>

#include "core/fail.h"

namespace lockstep {
namespace {

/// The length of the character that starts `rest`, or 0 if XML cannot hold it.
size_t xml_character_size(std::string_view rest) {
  const auto first = static_cast<unsigned char>(rest[0]);
  const auto size = static_cast<size_t>(std::countl_one(first));
  if (size == 0) return first >= ' ' ? 1 : 0;
  if (size == 1 || size > 4 || size > rest.size()) return 0;
  uint32_t code = first & (0x7FU >> size);
  for (const char letter : rest.substr(1, size - 1)) {
    const auto byte = static_cast<unsigned char>(letter);
    if (std::countl_one(byte) != 1) return 0;
    code = code << 6U | (byte & 0x3FU);
  }
  constexpr std::array<uint32_t, 3> kLeast = {0x80, 0x800, 0x10000};
  const bool is_reserved = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF;
  return code >= kLeast[size - 2] && code <= 0x10FFFF && !is_reserved ? size : 0;
}

}  // namespace

std::string xml_escaped(std::string_view rest) {
  std::string escaped;
  while (!rest.empty()) {
    const size_t size = xml_character_size(rest);
    if (size == 0 || rest.find_first_of("<>&") == 0) {
      escaped += text("&#{};", size == 0 ? 0xFFFD : static_cast<int>(rest[0]));
    } else {
      escaped += rest.substr(0, size);
    }
    rest.remove_prefix(std::max<size_t>(size, 1));
  }
  return escaped;
}

std::string svg_text(double x, double y, std::string_view attributes, std::string_view contents) {
  return text("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes,
              xml_escaped(contents));
}

std::string svg_document(int64_t width, int64_t height, std::string_view elements) {
  return text(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='12' fill='#333'>\n"
      "<rect width='100%' height='100%' fill='white'/>\n{2}</svg>\n",
      width, height, elements);
}

}  // namespace lockstep
