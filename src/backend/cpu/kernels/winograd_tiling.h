#pragma once

#include "backend/cpu/kernel.h"
#include "backend/cpu/simd/winograd.h"

namespace lockstep::cpu {

/// The sizes of a 3x3 convolution from `source` to `target`, cut into Winograd's tiles.
class Tiling {
 public:
  /// Some of the channels of the images, from `first` on.
  struct Channels {
    TiledImages images;
    int64_t first;
  };

  Tiling(const Graph& graph, const Node& node, int tile_side)
      : ops(*winograd_ops(tile_side)), positions_(int64_t{tile_side + 2} * (tile_side + 2)) {
    const auto& window = node.get<Window>();
    const Shape& from = graph.shape(node.inputs[0]);
    const Shape& to = graph.shape(node.op == Op::ConvKernelGrad ? node.inputs[1] : node.output());
    const auto pad = [&](const WindowAxis& axis) {
      return node.op == Op::ConvInputGrad ? 2 - axis.pad_before : axis.pad_before;
    };
    target = {to[1], to[2], to[3], to[3], ceil_div(to[1], tile_side), ceil_div(to[2], tile_side)};
    source = {from[1],
              from[2],
              from[3],
              from[3],
              target.tiles_down,
              target.tiles_across,
              pad(window.height),
              pad(window.width)};
    tiles = to[0] * target.tiles_down * target.tiles_across;
  }

  /// In vector instructions.
  int64_t cost(bool is_kernel_fixed) const {
    const int64_t products = source.channels * blocks(target);
    return positions_ * (round_up(tiles, kWinogradRows) * products +
                         kTransform * tiles * (blocks(source) + blocks(target)) +
                         (is_kernel_fixed ? 0 : kTransform * products));
  }

  /// On paper, of transforming and multiplying so many tiles, between so many blocks of channels.
  double tiles_time(int64_t count, int64_t from, int64_t to) const {
    return product_time(positions_ * ops.lanes *
                        (round_up(count, kWinogradRows) * from * ops.lanes * to +
                         kTransform * count * (from + to))) +
           memory_time(positions_ * count * (from + to) * ops.lanes / 2);
  }
  /// Of one pass over the transformed kernel of those blocks.
  double kernel_time(int64_t from, int64_t to) const {
    return memory_time(positions_ * from * to * ops.lanes * ops.lanes);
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

  /// Part `part` of `parts` of a side, in whole blocks.
  Channels part_of(const TiledImages& side, int64_t part, int64_t parts) const {
    Channels cut{side, part_start(blocks(side), part, parts) * ops.lanes};
    cut.images.channels =
        std::min(side.channels, part_start(blocks(side), part + 1, parts) * ops.lanes) - cut.first;
    return cut;
  }

  /// What stands in for the pixels outside an image.
  std::shared_ptr<const std::vector<float>> zero_pixels() const {
    return std::make_shared<std::vector<float>>(6 * std::max(source.channels, target.channels) +
                                                kArraySlack);
  }

  const WinogradOps& ops;
  TiledImages source{}, target{};
  int64_t tiles = 0;

 private:
  /// A transform costs about as much as so many products.
  static constexpr int64_t kTransform = 10;

  int64_t positions_;
};

/// Gives `kernel` its function, its scratch and its loops.
void plan_winograd_kernel_gradient(Kernel& kernel, const Tiling& tiling, const Node& node,
                                   const Planning& planning);

}  // namespace lockstep::cpu
