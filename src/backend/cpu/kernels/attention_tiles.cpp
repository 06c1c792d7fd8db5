#include "backend/cpu/kernels/attention_tiles.h"

#include <cstring>

namespace lockstep::cpu {
namespace {

std::pair<int32_t, int32_t> range_of(const int32_t* values, int64_t count) {
  std::pair range(values[0], values[0]);
  for (int64_t i = 1; i < count; ++i)
    range = {std::min(range.first, values[i]), std::max(range.second, values[i])};
  return range;
}

}  // namespace

AttentionTiles::AttentionTiles(const Graph& graph, const Node& node)
    : spec(node.get<AttentionSpec>()), place(spec), inputs_(node.inputs) {
  const Shape& query = graph.shape(inputs_[AttentionInput::kQuery]);
  const Shape& value = graph.shape(inputs_[AttentionInput::kValue]);
  std::tie(queries, heads, width) = std::tuple(query[1], query[2], query[3]);
  std::tie(keys, groups, value_width) = std::tuple(value[1], value[2], value[3]);
  step = round_up(width, kWidestVector);
  value_step = round_up(value_width, kWidestVector);
  units = query[0] * groups;
  query_blocks = ceil_div(queries * heads / groups, kAttentionBlock);
  key_blocks = ceil_div(keys, kAttentionBlock);
  const int64_t most = std::max({kAttentionBlock, width, value_width});
  adjacent = evenly_spaced(most, 1);
  tile_rows = evenly_spaced(most, kAttentionBlock);
  copied_rows = evenly_spaced(kAttentionBlock, step);
  copied_value_rows = evenly_spaced(kAttentionBlock, value_step);
  key_numbers_ = evenly_spaced(kAttentionBlock, groups);
  for (const ValueId operand : inputs_) {
    const Shape rows = graph.shape(operand).axes(0, -1);
    Shape& steps = row_steps_.emplace_back(strides_of(rows));
    for (int axis = 0; axis < rows.rank(); ++axis) steps[axis] *= rows[axis] > 1 ? 1 : 0;
  }
}

void AttentionTiles::find_queries(const Frame& frame, int64_t unit, int64_t block,
                                  QueryBlock& found) const {
  const int64_t example = unit / groups;
  const int64_t sharing = heads / groups;
  const int64_t first_head = unit % groups * sharing;
  const int64_t first = block * kAttentionBlock;
  found.count = std::min(kAttentionBlock, queries * sharing - first);
  // The lanes past the last query repeat it.
  const auto fill = [&](auto& values, const auto& formula) {
    int64_t position = first / sharing;
    int64_t member = first % sharing;
    for (int64_t i = 0; i < found.count; ++i) {
      values[i] = formula(position, first_head + member);
      if (++member == sharing) std::tie(member, position) = std::pair(0, position + 1);
    }
    std::fill(values.begin() + found.count, values.begin() + found.padded(),
              values[found.count - 1]);
  };
  const auto rows_of = [&](int operand) {
    return [&steps = row_steps_[operand], example](int64_t t, int64_t head) {
      return example * steps[0] + head * steps[1] + t * steps[2];
    };
  };
  fill(found.rows, [&](int64_t t, int64_t head) { return (example * queries + t) * heads + head; });
  if (spec.has_mask) fill(found.mask_rows, rows_of(place.mask));
  if (spec.has_bias) fill(found.bias_rows, rows_of(place.bias));
  if (spec.has_bias_gradient) {
    fill(found.score_rows,
         [&](int64_t t, int64_t head) { return (example * heads + head) * queries + t; });
  }
  if (spec.dropout > 0) {
    const int64_t row = frame.at<int32_t>(inputs_[place.rows])[example];
    fill(found.counters, [&](int64_t t, int64_t head) {
      return static_cast<uint32_t>(((row * heads + head) * queries + t) * keys);
    });
  }
  for (int bound = 0; bound < spec.bounds; ++bound) {
    const int operand = AttentionInput::limits(bound);
    const int32_t* const limits =
        frame.at<int32_t>(inputs_[operand]) + example * row_steps_[operand][0] * queries;
    fill(found.limits[bound], [&](int64_t t, int64_t /*head*/) { return limits[t]; });
    found.ranges[bound] = range_of(found.limits[bound].data(), found.count);
  }
}

KeyBlock AttentionTiles::find_keys(const Frame& frame, int64_t unit, int64_t block) const {
  const int64_t example = unit / groups;
  const int64_t first = block * kAttentionBlock;
  KeyBlock found{first,
                 std::min(kAttentionBlock, keys - first),
                 (example * keys + first) * groups + unit % groups,
                 {},
                 {}};
  for (int bound = 0; bound < spec.bounds; ++bound) {
    const int operand = AttentionInput::levels(bound);
    found.levels[bound] =
        frame.at<int32_t>(inputs_[operand]) + example * row_steps_[operand][0] * keys + first;
    found.ranges[bound] = range_of(found.levels[bound], found.count);
  }
  return found;
}

Sight AttentionTiles::sight(const Frame& frame, const QueryBlock& block,
                            const KeyBlock& seen) const {
  Sight found = Sight::All;
  for (int bound = 0; bound < spec.bounds; ++bound) {
    if (seen.ranges[bound].first > block.ranges[bound].second) return Sight::None;
    if (seen.ranges[bound].second > block.ranges[bound].first) found = Sight::Some;
  }
  return spec.has_mask ? std::min(found, sight_by_mask(frame, block, seen)) : found;
}

Sight AttentionTiles::sight_by_mask(const Frame& frame, const QueryBlock& block,
                                    const KeyBlock& seen) const {
  constexpr uint64_t kAllSet = 0x0101010101010101;
  uint64_t any = 0;
  uint64_t all = kAllSet;
  for (int64_t i = 0; i < block.count && (any == 0 || all == kAllSet); ++i) {
    const std::uint8_t* const row =
        frame.at<std::uint8_t>(inputs_[place.mask]) + block.mask_rows[i] * keys + seen.first;
    for (int64_t key = 0; key < seen.count;) {
      uint64_t flags = row[key] * kAllSet;
      const bool is_whole = key + 8 <= seen.count;
      if (is_whole) std::memcpy(&flags, row + key, sizeof flags);
      any |= flags;
      all &= flags;
      key += is_whole ? 8 : 1;
    }
  }
  return any == 0 ? Sight::None : all == kAllSet ? Sight::All : Sight::Some;
}

void AttentionTiles::copy_queries(const float* from, int64_t columns, const QueryBlock& block,
                                  float factor, float* copy, float* turned) const {
  const int64_t copy_step = round_up(columns, kWidestVector);
  const int64_t rows = turned != nullptr ? block.padded() : block.count;
  ops.gather(from, {block.rows.data(), rows, columns, columns}, factor, copy, copy_step);
  if (turned != nullptr) ops.transpose(copy, copy_step, rows, columns, turned, kAttentionBlock);
}

void AttentionTiles::copy_keys(const Frame& frame, const KeyBlock& seen, float* key,
                               float* value) const {
  ops.gather(input(frame, AttentionInput::kKey) + seen.row * width, key_rows(seen, width), 1, key,
             step);
  ops.gather(input(frame, AttentionInput::kValue) + seen.row * value_width,
             key_rows(seen, value_width), 1, value, value_step);
}

const float* AttentionTiles::finish_scores(const Frame& frame, const QueryBlock& block,
                                           const KeyBlock& seen, Sight found, const ScoreTile& tile,
                                           float* spare) const {
  const auto turned = [&] {
    ops.transpose(spare, kAttentionBlock, block.padded(), seen.count, spare + kTileSize,
                  kAttentionBlock);
    return spare + kTileSize;
  };
  if (spec.has_bias) {
    ops.gather(input(frame, place.bias) + seen.first,
               {block.bias_rows.data(), block.padded(), keys, seen.count}, 1, spare,
               kAttentionBlock);
    ops.add(tile, turned());
  }
  for (int bound = 0; bound < spec.bounds; ++bound) {
    if (seen.ranges[bound].second > block.ranges[bound].first)
      ops.hide_above(tile, seen.levels[bound], block.limits[bound].data(), kHiddenScore);
  }
  if (spec.has_mask && found != Sight::All) {
    ops.gather_flags(frame.at<std::uint8_t>(inputs_[place.mask]) + seen.first,
                     {block.mask_rows.data(), block.padded(), keys, seen.count}, spare);
    ops.hide_unless(tile, turned(), kHiddenScore);
  }
  if (spec.dropout == 0) return nullptr;
  ops.draw({spare, tile.keys, tile.queries}, frame.at<int32_t>(inputs_[place.seed]),
           block.counters.data(), seen.first, static_cast<float>(spec.dropout));
  return spare;
}

void AttentionTiles::multiply(const Frame& frame, const Strided& a, const float* b, int64_t b_step,
                              float* c, const int64_t* c_rows,
                              const std::array<int64_t, 3>& rows_depth_columns, bool adds) const {
  const auto [rows, depth, columns] = rows_depth_columns;
  const Segment segment{0, 0, depth};
  Panel panel{.a = a.values,
              .a_rows = a.rows,
              .a_step = a.step,
              .b_step = b_step,
              .segments = {&segment, 1},
              .c_rows = c_rows,
              .rows = rows,
              .ahead = frame.ahead};
  for (int64_t first = 0; first < columns; first += panel_.width) {
    panel.b = b + first;
    panel.c = c + first;
    panel.columns = std::min(panel_.width, columns - first);
    panel.addend = adds ? panel.c : nullptr;
    panel_.multiply(panel);
  }
}

double AttentionTiles::time_of(int64_t products_per_score) const {
  constexpr int64_t kOpsOfSoftmax = 8;
  return product_time(scores() * products_per_score) + arithmetic_time(scores() * kOpsOfSoftmax) +
         memory_time(units * keys * (width + value_width));
}

}  // namespace lockstep::cpu
