#include "train/explain_memory.h"

#include "core/fail.h"
#include "graph/passes/passes.h"

namespace lockstep {
namespace {

using BytesByLayer = std::map<std::string, int64_t>;
constexpr int kMostListedLayers = 20;

/// Layers count for those around them whose path has `depth` names.
BytesByLayer merged_to_depth(const BytesByLayer& layers, int depth) {
  BytesByLayer merged;
  for (const auto& [path, bytes] : layers) {
    size_t end = 0;
    for (int level = 0; level < depth && end != std::string::npos; ++level)
      end = path.find('/', end + 1);
    merged[path.substr(0, end)] += bytes;
  }
  return merged;
}

/// As fine as fits in the list, but finer than the model as a whole.
BytesByLayer merged_to_fit(const BytesByLayer& layers) {
  constexpr int kDeepest = 8;
  constexpr int kFewestLines = 5;
  BytesByLayer best;
  for (int depth = 1; depth <= kDeepest; ++depth) {
    BytesByLayer finer = merged_to_depth(layers, depth);
    if (count_of(finer) > kMostListedLayers && count_of(best) >= kFewestLines) break;
    best = std::move(finer);
  }
  return best;
}

std::string describe_layers(const Executable& executable) {
  const BytesByLayer merged = merged_to_fit(executable.scratch_by_layer());
  if (merged.empty()) return "";
  std::vector<std::pair<std::string, int64_t>> layers(merged.begin(), merged.end());
  std::ranges::stable_sort(layers, std::greater(), [](const auto& layer) { return layer.second; });
  std::string lines = "Working memory at its peak, by the layer that made it:\n";
  const auto add_line = [&](int64_t bytes, const std::string& name) {
    lines += text("{:>12}  {}\n", format_bytes(bytes), name);
  };
  int64_t unlisted = 0;
  int64_t unowned = executable.scratch_bytes();
  for (int i = 0; i < count_of(layers); ++i) {
    const auto& [name, bytes] = layers[i];
    unowned -= bytes;
    if (i >= kMostListedLayers) unlisted += bytes;
    if (i < kMostListedLayers)
      add_line(bytes, name.empty() ? "(the loss, and sums of slices)" : name);
  }
  if (unlisted > 0) add_line(unlisted, text("({} more)", count_of(layers) - kMostListedLayers));
  add_line(unowned, "(the threads' own, and gaps)");
  return lines;
}

std::string describe_remat(Device& device, Program program, int64_t bytes) {
  std::optional<Graph> plain = without_remat(program.graph);
  if (!plain) return "";
  program.graph = std::move(*plain);
  const int64_t otherwise = device.compile(program)->scratch_bytes();
  return text("Remat: it {} {} of working memory; without it the step needs {}\n",
              bytes <= otherwise ? "saves" : "costs", format_bytes(std::abs(otherwise - bytes)),
              format_bytes(otherwise));
}

}  // namespace

std::string format_bytes(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (bytes >= 1 << 20) return text("{:.1f} MiB", size / (1 << 20));
  return bytes >= 1 << 10 ? text("{:.1f} KiB", size / (1 << 10)) : text("{} bytes", bytes);
}

std::string format_large_bytes(int64_t bytes) {
  return bytes >= 1 << 30 ? text("{:.2f} GiB", static_cast<double>(bytes) / (1 << 30))
                          : format_bytes(bytes);
}

std::string describe_working_memory(Device& device, const Program& program,
                                    const Executable& executable) {
  return describe_remat(device, program, executable.scratch_bytes()) + describe_layers(executable);
}

}  // namespace lockstep
