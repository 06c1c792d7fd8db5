#include "backend/cpu/threads/placement.h"

#include <hwloc.h>
#include <pthread.h>
#include <sched.h>

#include <map>
#include <memory>
#include <set>

#include "core/numbers.h"

namespace lockstep::cpu {
namespace {

using Topology = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)>;

/// Null if it cannot be read.
Topology read_topology() {
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) return {nullptr, hwloc_topology_destroy};
  Topology topology(raw, hwloc_topology_destroy);
  // Or it would move the caller from processor to processor, to question each.
  hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(raw) != 0) topology.reset();
  return topology;
}

/// The nearest of these kinds that holds the processor, or else the machine.
hwloc_obj_t enclosing(hwloc_obj_t processor, std::initializer_list<hwloc_obj_type_t> kinds) {
  hwloc_obj_t object = processor;
  while (object->parent != nullptr && !contains(kinds, object->type)) object = object->parent;
  return object;
}

}  // namespace

Processors allowed_processors() {
  Processors allowed;
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return allowed;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &mask)) allowed.push_back(processor);
  }
  return allowed;
}

std::vector<Processors> place_threads(int threads, const Processors& allowed) {
  // Reading the topology takes milliseconds, which small pools are spared.
  constexpr int kLeastThreads = 4;
  if (threads < kLeastThreads || threads > count_of(allowed) || 2 * threads < count_of(allowed))
    return {};
  const Topology topology = read_topology();
  if (!topology) return {};

  std::vector<hwloc_obj_t> domain_of_each;
  std::map<hwloc_obj_t, Processors> domains;
  std::set<hwloc_obj_t> cores;
  for (hwloc_obj_t processor = hwloc_get_obj_by_type(topology.get(), HWLOC_OBJ_PU, 0);
       processor != nullptr; processor = processor->next_cousin) {
    const auto number = static_cast<int>(processor->os_index);
    if (!contains(allowed, number)) continue;
    domain_of_each.push_back(enclosing(processor, {HWLOC_OBJ_L3CACHE, HWLOC_OBJ_PACKAGE}));
    domains[domain_of_each.back()].push_back(number);
    cores.insert(processor->parent->type == HWLOC_OBJ_CORE ? processor->parent : processor);
  }
  if (domains.size() < 2 || threads < count_of(cores) || domain_of_each.size() < allowed.size())
    return {};
  std::vector<Processors> places;
  for (int thread = 0; thread < threads; ++thread)
    places.push_back(domains[domain_of_each[part_start(count_of(allowed), thread, threads)]]);
  return places;
}

CacheSizes cache_sizes_in_topology() {
  const Topology topology = read_topology();
  const auto size_of = [&](hwloc_obj_type_t kind) -> int64_t {
    hwloc_obj_t cache = topology ? hwloc_get_obj_by_type(topology.get(), kind, 0) : nullptr;
    return cache != nullptr ? static_cast<int64_t>(cache->attr->cache.size) : 0;
  };
  return {size_of(HWLOC_OBJ_L1CACHE), size_of(HWLOC_OBJ_L2CACHE)};
}

void bind_thread(std::thread& thread, const Processors& processors) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int processor : processors) CPU_SET(processor, &mask);
  pthread_setaffinity_np(thread.native_handle(), sizeof mask, &mask);
}

}  // namespace lockstep::cpu
