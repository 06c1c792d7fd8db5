#include "formats/confusion_chart.h"

#include <numeric>

#include "core/fail.h"
#include "formats/svg.h"

namespace lockstep {
namespace {

constexpr int64_t kLetterWidth = 7;

/// At most 32 characters of a label, and how many pixels they take, roughly.
std::pair<std::string, int64_t> short_label(const std::string& label) {
  constexpr int kMostCharacters = 32;
  int characters = 0;
  int64_t width = 0;
  for (size_t at = 0; at < label.size(); ++at) {
    const auto byte = static_cast<unsigned char>(label[at]);
    if ((byte & 0xc0U) == 0x80) continue;
    if (++characters > kMostCharacters)
      return {label.substr(0, at) + "\u2026", width + 2 * kLetterWidth};
    // The scripts of East Asia, and emoji, are twice as wide.
    width += byte >= 0xe3 ? 2 * kLetterWidth : kLetterWidth;
  }
  return {label, width};
}

}  // namespace

std::string draw_confusion_matrix(const std::vector<std::string>& labels,
                                  const std::vector<std::vector<int64_t>>& counts) {
  const int64_t classes = std::ssize(labels);
  int64_t label_width = 0;
  int64_t digits = 1;
  int64_t correct = 0;
  int64_t all = 0;
  for (int64_t row = 0; row < classes; ++row) {
    label_width = std::max(label_width, short_label(labels[row]).second);
    digits = std::max(digits, std::ssize(std::to_string(std::ranges::max(counts[row]))));
    correct += counts[row][row];
    all = std::accumulate(counts[row].begin(), counts[row].end(), all);
  }
  const int64_t cell =
      std::max(std::clamp<int64_t>(400 / classes, 20, 72), kLetterWidth * digits + 8);
  const bool turns_labels = label_width + 6 > cell;
  const int64_t left = 56 + label_width;
  const int64_t top = 96 + (turns_labels ? label_width : 12);
  const int64_t side = classes * cell;
  const int64_t half = cell / 2;
  const int64_t centre_x = left + side / 2;
  const int64_t centre_y = top + side / 2;

  std::string svg = svg_text(16, 26, "font-size='15' font-weight='bold'", "Confusion matrix");
  svg += svg_text(16, 46, "",
                  text("{} of {} right. The shade is the share of the row.", correct, all));
  svg += svg_text(centre_x, 76, "text-anchor='middle' font-weight='bold'", "predicted");
  svg += svg_text(-centre_y, 28, "transform='rotate(-90)' text-anchor='middle' font-weight='bold'",
                  "actual");
  for (int64_t row = 0; row < classes; ++row) {
    const std::string label = short_label(labels[row]).first;
    const int64_t middle = row * cell + half;
    svg += svg_text(left - 8, top + middle + 4, "text-anchor='end'", label);
    svg += turns_labels ? svg_text(8 - top, left + middle + 4, "transform='rotate(-90)'", label)
                        : svg_text(left + middle, top - 8, "text-anchor='middle'", label);
    const int64_t total = std::accumulate(counts[row].begin(), counts[row].end(), int64_t{0});
    for (int64_t column = 0; column < classes; ++column) {
      constexpr int64_t kMostWithZeros = 20;
      const int64_t count = counts[row][column];
      if (count == 0 && classes > kMostWithZeros) continue;
      const double share =
          static_cast<double>(count) / static_cast<double>(std::max<int64_t>(total, 1));
      svg += text(
          "<rect x='{0}' y='{1}' width='{2}' height='{2}' fill='#1f6fb4' fill-opacity='{3:.2f}' "
          "stroke='#e2e2e2'><title>{4} taken for {5}</title></rect>\n",
          left + column * cell, top + row * cell, cell, share, xml_escaped(labels[row]),
          xml_escaped(labels[column]));
      svg += svg_text(left + column * cell + half, top + middle + 4,
                      share > 0.65 ? "text-anchor='middle' fill='white'" : "text-anchor='middle'",
                      std::to_string(count));
    }
  }
  svg += text("<rect x='{0}' y='{1}' width='{2}' height='{2}' fill='none' stroke='#888'/>\n", left,
              top, side);
  constexpr int64_t kLeastWidth = 420;
  return svg_document(std::max(left + side + 24, kLeastWidth), top + side + 24, svg);
}

}  // namespace lockstep
