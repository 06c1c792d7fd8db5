#include "backend/cpu/simd/winograd.h"

#include "backend/cpu/kernel.h"
#include "backend/cpu/simd/panel.h"

namespace lockstep::cpu {
namespace {

/// The sizes of a convolution from `source` to `target`, cut into tiles.
class Tiling {
 public:
  Tiling(const Graph& graph, const Node& node, int tile_side)
      : ops(*winograd_ops(tile_side)), positions_(int64_t{tile_side + 2} * (tile_side + 2)) {
    const auto& window = node.get<Window>();
    const Shape& from = graph.shape(node.inputs[0]);
    const Shape& to = graph.shape(node.op == Op::ConvKernelGrad ? node.inputs[1] : node.output());
    const auto pad = [&](const WindowAxis& axis) {
      return node.op == Op::ConvInputGrad ? 2 - axis.pad_before : axis.pad_before;
    };
    target = {to[1], to[2], to[3], ceil_div(to[1], tile_side), ceil_div(to[2], tile_side)};
    source = {from[1],
              from[2],
              from[3],
              target.tiles_down,
              target.tiles_across,
              pad(window.height),
              pad(window.width)};
    tiles = to[0] * target.tiles_down * target.tiles_across;
  }

  /// In vector instructions. A transform costs about as much as `kTransform` products.
  int64_t cost(bool is_kernel_fixed) const {
    constexpr int64_t kTransform = 10;
    const int64_t products = source.channels * blocks(target);
    return positions_ * (round_up(tiles, kWinogradRows) * products +
                         kTransform * tiles * (blocks(source) + blocks(target)) +
                         (is_kernel_fixed ? 0 : kTransform * products));
  }

  int64_t rounds() const {
    return positions_ * tiles * (source.channels * blocks(target) / ops.lanes) +
           positions_ * tiles * (blocks(source) + blocks(target)) / 3;
  }

  /// With a cache line between positions, so that they fall into different sets.
  Transformed layout(float* data, const TiledImages& side, int64_t rows) const {
    const int64_t block_step = round_up(rows, kWinogradRows) * ops.lanes;
    return {data, block_step, round_up(blocks(side) * block_step, 32) + 16};
  }
  int64_t size(const TiledImages& side, int64_t rows) const {
    return positions_ * layout(nullptr, side, rows).position_step;
  }
  int64_t blocks(const TiledImages& side) const { return ceil_div(side.channels, ops.lanes); }
  int64_t kernel_size() const { return size(target, source.channels); }

  const WinogradOps& ops;
  TiledImages source{}, target{};
  int64_t tiles = 0;

 private:
  int64_t positions_;
};

std::shared_ptr<std::vector<float>> zero_pixels(int64_t channels) {
  return std::make_shared<std::vector<float>>(6 * channels + kArraySlack);
}

/// The input gradient is the same convolution with the kernel turned round.
class WinogradConvolution {
 public:
  WinogradConvolution(const Tiling& tiling, const Node& node, const Epilogue& epilogue)
      : tiling_(tiling),
        gradient_(node.op == Op::ConvInputGrad),
        images_(node.inputs[0]),
        weights_(node.inputs[1]),
        epilogue_(epilogue),
        zeros_(zero_pixels(tiling.source.channels)) {
    // Each group of tiles reads the whole kernel, so a large one is worth larger groups.
    const int64_t most = tiling.kernel_size() > (64 << 10) ? 48 : 16;
    group_ = round_up(ceil_div(tiling.tiles, ceil_div(tiling.tiles, most)), kWinogradRows);
  }

  int64_t prepared_size() const { return tiling_.kernel_size(); }
  int64_t thread_scratch() const {
    return std::max(tiling_.size(tiling_.source, group_) + tiling_.size(tiling_.target, group_),
                    9 * tiling_.source.channels * tiling_.ops.lanes);
  }

  void prepare(const Frame& frame) const {
    const int64_t channels = tiling_.source.channels;
    const int64_t filters = tiling_.target.channels;
    const int64_t lanes = tiling_.ops.lanes;
    const Transformed kernel = tiling_.layout(frame.prepared, tiling_.target, channels);
    frame.pool.run(
        tiling_.blocks(tiling_.target), prepared_size() > 4 * kElementsPerTask,
        [&](int64_t block, float* taps) {
          for (int64_t tap = 0; tap < 9; ++tap) {
            const float* const from =
                frame.at(weights_) + (gradient_ ? 8 - tap : tap) * channels * filters;
            pack_(from + block * lanes * (gradient_ ? channels : 1), gradient_ ? channels : filters,
                  gradient_, channels, std::min(lanes, filters - block * lanes),
                  taps + tap * channels * lanes, lanes);
          }
          tiling_.ops.from_kernel(taps, channels, kernel.data + block * kernel.block_step,
                                  kernel.position_step);
        });
  }

  void operator()(const Frame& frame) const {
    const WinogradOps& ops = tiling_.ops;
    const TiledImages& source = tiling_.source;
    const TiledImages& target = tiling_.target;
    const Transformed kernel = tiling_.layout(frame.prepared, target, source.channels);
    const WinogradEpilogue epilogue{epilogue_.bias >= 0 ? frame.at(epilogue_.bias) : nullptr,
                                    epilogue_.addend >= 0 ? frame.at(epilogue_.addend) : nullptr,
                                    epilogue_.relu};
    frame.pool.run(ceil_div(tiling_.tiles, group_), [&](int64_t task, float* scratch) {
      const TileRange tiles{task * group_, std::min(group_, tiling_.tiles - task * group_)};
      const Transformed inputs = tiling_.layout(scratch, source, group_);
      const Transformed outputs =
          tiling_.layout(scratch + tiling_.size(source, group_), target, group_);
      ops.from_inputs(source, tiles, frame.at(images_), zeros_->data(), inputs, frame.ahead);
      ops.multiply(inputs, kernel, tiles.count, source.channels, target.channels, outputs,
                   frame.ahead);
      ops.to_outputs(target, tiles, outputs, epilogue, frame.at(epilogue_.output), frame.ahead);
    });
  }

 private:
  Tiling tiling_;
  decltype(PanelOps::pack) pack_ = panel_ops().pack;
  bool gradient_;
  ValueId images_, weights_;
  Epilogue epilogue_;
  std::shared_ptr<const std::vector<float>> zeros_;
  int64_t group_;
};

class WinogradKernelGradient {
 public:
  WinogradKernelGradient(const Tiling& tiling, const Node& node, const Planning& planning)
      : tiling_(tiling),
        x_(node.inputs[0]),
        dy_(node.inputs[1]),
        output_(node.output()),
        zeros_(zero_pixels(std::max(tiling.source.channels, tiling.target.channels))),
        size_(9 * tiling.source.channels * tiling.target.channels) {
    const int64_t most = tiling.kernel_size() > (16 << 10) ? 48 : 32;
    constexpr int64_t kMostChunks = 16;
    groups_ = ceil_div(tiling.tiles, most);
    chunks_ = planning.is_slice ? 1 : std::min(groups_, kMostChunks);
    group_ = ceil_div(tiling.tiles, groups_);
  }

  int64_t shared_scratch() const { return chunks_ > 1 ? chunks_ * size_ : 0; }
  int64_t thread_scratch() const {
    return tiling_.kernel_size() + tiling_.size(tiling_.source, group_) +
           tiling_.size(tiling_.target, group_);
  }

  void operator()(const Frame& frame) const {
    float* const sums = chunks_ > 1 ? frame.scratch : frame.at(output_);
    frame.pool.run(chunks_, [&](int64_t chunk, float* scratch) {
      run_chunk(frame, chunk, scratch, sums + chunk * size_);
    });
    if (chunks_ > 1) sum_parts(frame.pool, sums, chunks_, size_, frame.at(output_));
  }

 private:
  void run_chunk(const Frame& frame, int64_t chunk, float* scratch, float* sum) const {
    const auto& [ops, source, target] = std::tie(tiling_.ops, tiling_.source, tiling_.target);
    const Transformed kernel = tiling_.layout(scratch, target, source.channels);
    const Transformed inputs = tiling_.layout(scratch + tiling_.kernel_size(), source, group_);
    const Transformed outputs =
        tiling_.layout(inputs.data + tiling_.size(source, group_), target, group_);
    const int64_t first = part_start(groups_, chunk, chunks_);
    for (int64_t group = first; group < part_start(groups_, chunk + 1, chunks_); ++group) {
      const int64_t start = part_start(tiling_.tiles, group, groups_);
      const TileRange tiles{start, part_start(tiling_.tiles, group + 1, groups_) - start};
      ops.from_inputs(source, tiles, frame.at(x_), zeros_->data(), inputs, frame.ahead);
      ops.from_outputs(target, tiles, frame.at(dy_), zeros_->data(), outputs, frame.ahead);
      ops.correlate(inputs, outputs, tiles.count, source.channels, target.channels, group > first,
                    kernel, frame.ahead);
    }
    ops.to_kernel(kernel, source.channels, target.channels, sum);
  }

  Tiling tiling_;
  ValueId x_, dy_, output_;
  std::shared_ptr<const std::vector<float>> zeros_;
  int64_t size_, groups_, group_, chunks_;
};

bool suits_winograd(const WindowAxis& axis) {
  return axis.size == 3 && axis.stride == 1 && axis.dilation == 1 && axis.pad_before <= 2;
}

/// Tiles of 4 leave rounding errors where the result is exactly 0, as on a black background, and a
/// relu would pass a gradient there. Gradients and batch normalization do not mind.
bool may_blur_zeros(const Graph& graph, const Node& node, const Epilogue& epilogue) {
  if (epilogue.relu) return false;
  if (node.op != Op::Conv && epilogue.bias < 0) return true;
  return std::ranges::any_of(graph.nodes(), [&](const Node& reader) {
    return reader.op == Op::ReduceSum && reader.inputs[0] == epilogue.output;
  });
}

}  // namespace

std::optional<Kernel> plan_winograd(const Graph& graph, const Node& node, const Epilogue& epilogue,
                                    const Planning& planning) {
  const auto& window = node.get<Window>();
  if (!suits_winograd(window.height) || !suits_winograd(window.width) || winograd_ops(2) == nullptr)
    return std::nullopt;
  const Tiling small(graph, node, 2);
  const Tiling large(graph, node, 4);
  const bool is_fixed = node.op != Op::ConvKernelGrad && planning.is_fixed(graph, node.inputs[1]);
  const Tiling& tiling =
      may_blur_zeros(graph, node, epilogue) && large.cost(is_fixed) < small.cost(is_fixed) ? large
                                                                                           : small;
  // Beyond this, the transformed kernel comes from main memory for each group of tiles.
  constexpr int64_t kLargestKernel = 1200 << 10;
  const int64_t direct = graph.shape(node.inputs[0])[0] * window.height.output *
                         window.width.output * 9 * tiling.source.channels *
                         tiling.blocks(tiling.target);
  if (tiling.kernel_size() > kLargestKernel || 5 * tiling.cost(is_fixed) > 4 * direct)
    return std::nullopt;

  Kernel kernel = kernel_for(node, epilogue);
  kernel.name += " (winograd)";
  kernel.rounds = tiling.rounds();
  if (node.op == Op::ConvKernelGrad) {
    const WinogradKernelGradient gradient(tiling, node, planning);
    kernel.shared_scratch = gradient.shared_scratch();
    kernel.thread_scratch = gradient.thread_scratch();
    kernel.run = gradient;
  } else {
    const WinogradConvolution convolution(tiling, node, epilogue);
    kernel.thread_scratch = convolution.thread_scratch();
    run_with_weights(kernel, node.inputs[1], convolution);
  }
  return kernel;
}

}  // namespace lockstep::cpu
