#include "backend/cpu/kernels/winograd_tiling.h"
#include "backend/cpu/simd/panel.h"

namespace lockstep::cpu {
namespace {

/// The input gradient is the same convolution with the kernel flipped. A task makes some
/// filters of a group of tiles.
class WinogradConvolution {
 public:
  WinogradConvolution(const Tiling& tiling, const Node& node, const Epilogue& epilogue, int threads)
      : tiling_(tiling),
        gradient_(node.op == Op::ConvInputGrad),
        images_(node.inputs[0]),
        weights_(node.inputs[1]),
        epilogue_(epilogue),
        zeros_(tiling.zero_pixels()) {
    // Each group of tiles reads the whole kernel, so a large one is worth larger groups.
    const int64_t most = tiling.kernel_size() > (64 << 10) ? 48 : 16;
    group_ = round_up(ceil_div(tiling.tiles, ceil_div(tiling.tiles, most)), kWinogradRows);
    // Smaller groups read the kernel more often, and parts of the filters repeat a transform.
    for (int64_t group = group_; group > 0 && threads > 1; group -= kWinogradRows) {
      for (int64_t parts = 1; parts <= tiling.blocks(tiling.target); ++parts) {
        if (loop(group, parts).time_on(threads) <
            kWorthCutting * loop(group_, parts_).time_on(threads))
          std::tie(group_, parts_) = std::pair(group, parts);
      }
    }
  }

  int64_t prepared_size() const { return tiling_.kernel_size(); }

  void describe(Kernel& kernel) const {
    kernel.thread_scratch =
        std::max(tiling_.size(tiling_.source, group_) + tiling_.size(tiling_.target, group_),
                 9 * tiling_.source.channels * tiling_.ops.lanes);
    kernel.loops = {loop(group_, parts_)};
    kernel.preparing = Loop::of_equal(tiling_.blocks(tiling_.target),
                                      2 * tiling_.kernel_time(tiling_.blocks(tiling_.source), 1))
                           .shared_if(is_packing_shared());
  }

  void prepare(const Frame& frame) const {
    const int64_t channels = tiling_.source.channels;
    const int64_t filters = tiling_.target.channels;
    const int64_t lanes = tiling_.ops.lanes;
    const Transformed kernel = tiling_.layout(frame.prepared, tiling_.target, channels);
    frame.pool.run(
        tiling_.blocks(tiling_.target), is_packing_shared(), [&](int64_t block, float* taps) {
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
    frame.pool.run(ceil_div(tiling_.tiles, group_) * parts_, [&](int64_t task, float* scratch) {
      const int64_t first = task / parts_ * group_;
      run_task(frame, {first, std::min(group_, tiling_.tiles - first)},
               tiling_.part_of(tiling_.target, task % parts_, parts_), scratch);
    });
  }

 private:
  static constexpr double kWorthCutting = 0.97;

  bool is_packing_shared() const { return prepared_size() > 4 * kElementsPerTask; }

  Loop loop(int64_t group, int64_t parts) const {
    const int64_t from = tiling_.blocks(tiling_.source);
    const int64_t to = ceil_div(tiling_.blocks(tiling_.target), parts);
    const int64_t tasks = ceil_div(tiling_.tiles, group) * parts;
    const double reading = tiling_.kernel_time(from, to);
    return {tasks,
            static_cast<double>(parts) * tiling_.tiles_time(tiling_.tiles, from, to) +
                static_cast<double>(tasks) * reading,
            tiling_.tiles_time(group, from, to) + reading};
  }

  void run_task(const Frame& frame, TileRange tiles, const Tiling::Channels& filters,
                float* scratch) const {
    const auto& [ops, source, target] = std::tie(tiling_.ops, tiling_.source, filters.images);
    const auto part_of = [&](ValueId value) {
      return value >= 0 ? frame.at(value) + filters.first : nullptr;
    };
    Transformed kernel = tiling_.layout(frame.prepared, tiling_.target, source.channels);
    kernel.data += filters.first / ops.lanes * kernel.block_step;
    const Transformed inputs = tiling_.layout(scratch, source, group_);
    const Transformed outputs =
        tiling_.layout(scratch + tiling_.size(source, group_), target, group_);
    ops.from_inputs(source, tiles, frame.at(images_), zeros_->data(), inputs, frame.ahead);
    ops.multiply(inputs, kernel, tiles.count, source.channels, target.channels, outputs,
                 frame.ahead);
    ops.to_outputs(target, tiles, outputs,
                   {part_of(epilogue_.bias), part_of(epilogue_.addend), epilogue_.relu},
                   part_of(epilogue_.output), frame.ahead);
  }

  Tiling tiling_;
  decltype(PanelOps::pack) pack_ = panel_ops().pack;
  bool gradient_;
  ValueId images_, weights_;
  Epilogue epilogue_;
  std::shared_ptr<const std::vector<float>> zeros_;
  int64_t group_;
  int64_t parts_ = 1;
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
  if (!suits_winograd(window.height) || !suits_winograd(window.width) || window.groups > 1 ||
      graph.type(node.inputs[0]).dtype != DType::Float32 || winograd_ops(2) == nullptr)
    return std::nullopt;
  const Tiling small(graph, node, 2);
  const Tiling large(graph, node, 4);
  const bool is_fixed = node.op != Op::ConvKernelGrad && planning.is_fixed(graph, node.inputs[1]);
  // Beyond this, the transformed kernel comes from main memory for each group of tiles.
  constexpr int64_t kLargestKernel = 1200 << 10;
  const bool takes_large = large.kernel_size() <= kLargestKernel &&
                           may_blur_zeros(graph, node, epilogue) &&
                           large.cost(is_fixed) < small.cost(is_fixed);
  const Tiling& tiling = takes_large ? large : small;
  const int64_t direct = graph.shape(node.inputs[0])[0] * window.height.output *
                         window.width.output * 9 * tiling.source.channels *
                         tiling.blocks(tiling.target);
  if (tiling.kernel_size() > kLargestKernel || 5 * tiling.cost(is_fixed) > 4 * direct)
    return std::nullopt;

  Kernel kernel = kernel_for(node, epilogue);
  kernel.name += " (winograd)";
  kernel.rounds = tiling.rounds();
  if (node.op == Op::ConvKernelGrad) {
    plan_winograd_kernel_gradient(kernel, tiling, node, planning);
  } else {
    run_with_weights(kernel, node.inputs[1],
                     WinogradConvolution(tiling, node, epilogue, planning.threads));
  }
  return kernel;
}

}  // namespace lockstep::cpu
