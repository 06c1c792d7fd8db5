#include "runtime/set_aside.h"

#include <mutex>

#include "backend/cpu/threads/machine.h"
#include "io/lazy_array.h"
#include "io/scratch_file.h"

namespace lockstep {
namespace {

struct WaitingRoom {
  std::mutex mutex;
  std::vector<std::weak_ptr<Strategy::State>> strategies;
  /// Values share files, of which a process may have only so many open. A file goes with its last.
  std::weak_ptr<ScratchFile> newest_file;
};

WaitingRoom& waiting_room() {
  static WaitingRoom room;
  return room;
}

}  // namespace

void expect_sharding(const std::shared_ptr<Strategy::State>& strategy) {
  const ReplicaLayout layout = strategy->device->layout();
  const bool holds_all_anyway = layout.hosts() == 1 && strategy->device->name() == "cpu";
  if (layout.total == 1 || holds_all_anyway) return;
  const std::scoped_lock lock(waiting_room().mutex);
  std::erase_if(waiting_room().strategies, [](const auto& known) { return known.expired(); });
  waiting_room().strategies.push_back(strategy);
}

// Before the first step a strategy has not chosen yet, and then the memory in use decides.
bool should_wait_on_disk(const Type& type) {
  constexpr int64_t kLeastBytes = 256 << 10;
  if (byte_size(type) < kLeastBytes) return false;
  const std::scoped_lock lock(waiting_room().mutex);
  return std::ranges::any_of(waiting_room().strategies, [](const auto& known) {
    const std::shared_ptr<Strategy::State> strategy = known.lock();
    if (!strategy) return false;
    if (strategy->sharding != Sharding::None) return true;
    const int64_t share = cpu::usable_memory() / strategy->processes_on_machine;
    return strategy->chooses_sharding && cpu::resident_memory() > share / 2;
  });
}

std::function<Array()> set_aside(const Array& value) {
  constexpr uint64_t kFileBytes = uint64_t{1} << 30;
  constexpr size_t kPiece = 1 << 18;
  const std::scoped_lock lock(waiting_room().mutex);
  std::shared_ptr<ScratchFile> file = waiting_room().newest_file.lock();
  if (!file || file->size() > kFileBytes) file = std::make_shared<ScratchFile>();
  // If a write fails, no later value follows it in this file.
  waiting_room().newest_file.reset();
  const uint64_t offset = file->size();
  for (size_t first = 0; first < value.byte_size(); first += kPiece)
    file->append(value.bytes() + first, std::min(kPiece, value.byte_size() - first));
  waiting_room().newest_file = file;
  return [stored = LazyArray::in_file(file, offset, value.shape(), value.dtype())] {
    const std::scoped_lock reading(waiting_room().mutex);
    return stored.load();
  };
}

}  // namespace lockstep
