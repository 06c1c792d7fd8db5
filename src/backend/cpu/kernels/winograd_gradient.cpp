#include "backend/cpu/kernels/winograd_tiling.h"

namespace lockstep::cpu {
namespace {

/// Each chunk of the tiles sums into its own copy of the gradient. A task makes a rectangle of
/// channels and filters of one copy, and transforms only what that needs.
class WinogradKernelGradient {
 public:
  WinogradKernelGradient(const Tiling& tiling, const Node& node, const Planning& planning)
      : tiling_(tiling),
        x_(node.inputs[0]),
        dy_(node.inputs[1]),
        output_(node.output()),
        zeros_(tiling.zero_pixels()),
        size_(9 * tiling.source.channels * tiling.target.channels) {
    const int64_t most = tiling.kernel_size() > (16 << 10) ? 48 : 32;
    constexpr int64_t kMostChunks = 16;
    groups_ = ceil_div(tiling.tiles, most);
    chunks_ = planning.is_slice ? 1 : std::min(groups_, kMostChunks);
    group_ = ceil_div(tiling.tiles, groups_);
    for (int64_t down = 1; down <= tiling.blocks(tiling.source); ++down) {
      for (int64_t across = 1; across <= tiling.blocks(tiling.target); ++across) {
        if (loop(down, across).time_on(planning.threads) <
            loop(down_, across_).time_on(planning.threads))
          std::tie(down_, across_) = std::pair(down, across);
      }
    }
  }

  void describe(Kernel& kernel) const {
    kernel.thread_scratch = tiling_.kernel_size() + tiling_.size(tiling_.source, group_) +
                            tiling_.size(tiling_.target, group_);
    kernel.loops = {loop(down_, across_)};
    if (chunks_ == 1) return;
    kernel.shared_scratch = chunks_ * size_;
    kernel.loops.push_back(sum_parts_loop(chunks_, size_));
  }

  void operator()(const Frame& frame) const {
    float* const sums = chunks_ > 1 ? frame.scratch : frame.at(output_);
    frame.pool.run(chunks_ * down_ * across_, [&](int64_t task, float* scratch) {
      const int64_t chunk = task / across_ / down_;
      run_task(frame, chunk, tiling_.part_of(tiling_.source, task / across_ % down_, down_),
               tiling_.part_of(tiling_.target, task % across_, across_), scratch,
               sums + chunk * size_);
    });
    if (chunks_ > 1) sum_parts(frame.pool, sums, chunks_, size_, frame.at(output_));
  }

 private:
  Loop loop(int64_t down, int64_t across) const {
    const int64_t from = ceil_div(tiling_.blocks(tiling_.source), down);
    const int64_t to = ceil_div(tiling_.blocks(tiling_.target), across);
    return Loop::over(groups_ * down * across, chunks_ * down * across,
                      tiling_.tiles_time(group_, from, to), tiling_.kernel_time(from, to));
  }

  void run_task(const Frame& frame, int64_t chunk, const Tiling::Channels& channels,
                const Tiling::Channels& filters, float* scratch, float* sum) const {
    const auto& [ops, source, target] = std::tie(tiling_.ops, channels.images, filters.images);
    const Transformed kernel = tiling_.layout(scratch, target, source.channels);
    const Transformed inputs = tiling_.layout(scratch + tiling_.kernel_size(), source, group_);
    const Transformed outputs =
        tiling_.layout(inputs.data + tiling_.size(source, group_), target, group_);
    const int64_t first = part_start(groups_, chunk, chunks_);
    for (int64_t group = first; group < part_start(groups_, chunk + 1, chunks_); ++group) {
      const int64_t start = part_start(tiling_.tiles, group, groups_);
      const TileRange tiles{start, part_start(tiling_.tiles, group + 1, groups_) - start};
      ops.from_inputs(source, tiles, frame.at(x_) + channels.first, zeros_->data(), inputs,
                      frame.ahead);
      ops.from_outputs(target, tiles, frame.at(dy_) + filters.first, zeros_->data(), outputs,
                       frame.ahead);
      ops.correlate(inputs, outputs, tiles.count, source.channels, target.channels, group > first,
                    kernel, frame.ahead);
    }
    ops.to_kernel(kernel, source, target, sum + channels.first * target.pixel_step + filters.first);
  }

  Tiling tiling_;
  ValueId x_, dy_, output_;
  std::shared_ptr<const std::vector<float>> zeros_;
  int64_t size_, groups_, group_, chunks_;
  /// The parts of the channels, and of the filters.
  int64_t down_ = 1, across_ = 1;
};

}  // namespace

void plan_winograd_kernel_gradient(Kernel& kernel, const Tiling& tiling, const Node& node,
                                   const Planning& planning) {
  const WinogradKernelGradient gradient(tiling, node, planning);
  gradient.describe(kernel);
  kernel.run = gradient;
}

}  // namespace lockstep::cpu
