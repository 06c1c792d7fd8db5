#include "backend/cpu/prefetching.h"

#include <map>

#include "backend/cpu/fusion.h"
#include "backend/cpu/simd/lookahead.h"

namespace lockstep::cpu {
namespace {

// In floats.
constexpr int64_t kSmallestRange = 1 << 10;
constexpr int64_t kMostFetched = 96 << 10;
/// What was touched this recently is still in the cache.
constexpr int64_t kCached = 96 << 10;

std::vector<Prefetches::Range> touched_by(const Graph& body, const std::vector<Kernel>& kernels,
                                          int index) {
  const Kernel& kernel = kernels[index];
  std::vector<Prefetches::Range> ranges;
  for (const std::vector<ValueId>* values : {&kernel.reads, &kernel.writes}) {
    for (const ValueId value : *values) {
      if (value < body.value_count() && !contains(kernel.weights, value))
        ranges.push_back({value, index, 0, floats_in(body.type(value))});
    }
  }
  if (kernel.prepare) ranges.push_back({-1, index, 0, kernel.prepared_size});
  return ranges;
}

}  // namespace

// It goes through two slices, so that the last product of one fetches for the start of the next.
std::vector<Prefetches> plan_prefetches(const Graph& body, const std::vector<Kernel>& kernels,
                                        const std::vector<bool>& moves_on) {
  std::vector<bool> is_new_each_slice(body.value_count());
  for (size_t i = 0; i < moves_on.size(); ++i) {
    is_new_each_slice[body.parameters[i]] = moves_on[i];
    if (i < body.results.size()) is_new_each_slice[storage_of(body, body.results[i])] = moves_on[i];
  }
  std::vector<Prefetches> all(kernels.size());
  std::vector<int64_t> fetched(kernels.size());
  std::map<int, int64_t> last_touch;
  int64_t traffic = 0;
  int product = -1;
  for (int step = 0; step < 2 * count_of(kernels); ++step) {
    const int index = step % count_of(kernels);
    if (index == 0)
      std::erase_if(last_touch, [&](const auto& entry) {
        return entry.first >= 0 && is_new_each_slice[entry.first];
      });
    for (Prefetches::Range range : touched_by(body, kernels, index)) {
      const auto [touch, is_first] =
          last_touch.try_emplace(range.value >= 0 ? range.value : -1 - index, traffic);
      const bool is_cold = is_first || traffic - touch->second > kCached;
      touch->second = traffic;
      if (is_cold) traffic += range.size;
      if (step < count_of(kernels) || product < 0 || !is_cold || range.size < kSmallestRange ||
          fetched[product] >= kMostFetched ||
          count_of(all[product].ranges) == Lookahead::kMostRanges)
        continue;
      if (product >= index && range.value >= 0 && is_new_each_slice[range.value])
        range.offset = range.size;
      range.size = std::min(range.size, kMostFetched - fetched[product]);
      fetched[product] += range.size;
      all[product].ranges.push_back(range);
    }
    if (kernels[index].rounds > 0) product = index;
  }

  for (size_t i = 0; i < kernels.size(); ++i) {
    if (fetched[i] > 0) all[i].step = fetch_step(fetched[i], kernels[i].rounds);
  }
  return all;
}

}  // namespace lockstep::cpu
