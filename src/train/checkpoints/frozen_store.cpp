#include "train/checkpoints/frozen_store.h"

#include "core/fail.h"
#include "io/crc32c.h"

namespace lockstep {
namespace {

/// Smaller variables, such as a random key, would keep a large file alive for little.
constexpr int64_t kLeastFrozenVariableBytes = 1 << 10;
/// Below this, a checkpoint stays one file.
constexpr int64_t kLeastFrozenFileBytes = 64 << 10;

std::string_view bytes_of_array(const Array& array) {
  return {reinterpret_cast<const char*>(array.bytes()), array.byte_size()};
}

}  // namespace

std::vector<Variable> FrozenStore::choose(const Checkpoint::Contents& contents) {
  std::set<std::string> present;
  if (!stored_.empty()) {
    for (const FileEntry& entry : list_folder(folder_)) present.insert(entry.name);
  }
  std::erase_if(stored_, [&](const auto& entry) {
    return entry.first->version != entry.second.version ||
           !present.contains(entry.second.place.file);
  });
  std::map<int, Variable> candidates;
  int64_t new_bytes = 0;
  for (const auto& [state, kept] : contents.stored_variables) {
    const int64_t bytes = byte_size(state->type);
    if (bytes < kLeastFrozenVariableBytes || contents.is_trained(kept.variable)) continue;
    candidates.emplace(kept.index, kept.variable);
    if (!holds(kept.variable)) new_bytes += bytes;
  }
  std::vector<Variable> frozen;
  for (const auto& [index, variable] : candidates) {
    if (holds(variable) || new_bytes >= kLeastFrozenFileBytes) frozen.push_back(variable);
  }
  return frozen;
}

void FrozenStore::store(const std::vector<Variable>& frozen, int64_t step,
                        Checkpoint::Contents& contents) {
  std::vector<Variable> fresh = frozen;
  std::erase_if(fresh, [&](const Variable& variable) { return holds(variable); });
  if (!fresh.empty()) {
    CheckpointFile file;
    for (const Variable& variable : fresh) file.arrays.push_back(LazyArray::value_of(variable));
    const SharedFile bytes = encode_checkpoint(file);
    const std::string name = frozen_file_name(step, *bytes);
    write_file(folder_ + "/" + name, *bytes);
    for (int i = 0; i < count_of(fresh); ++i) note_place(fresh[i], {name, i});
  }
  for (const Variable& variable : frozen) {
    contents.file.elsewhere[contents.stored_variables.at(&state_of(variable)).index] =
        stored_.at(&state_of(variable)).place;
  }
  std::set<int> variable_indices;
  for (const auto& [state, kept] : contents.stored_variables) variable_indices.insert(kept.index);
  refer_to_copies(contents.file, variable_indices);
}

void FrozenStore::note_place(const Variable& variable, const ArrayPlace& place) {
  stored_[&state_of(variable)] = Stored{variable, state_of(variable).version, place};
}

// A callback that remembers the best weights holds a copy of every frozen one.
void FrozenStore::refer_to_copies(CheckpointFile& file, const std::set<int>& variable_indices) {
  for (int i = 0; i < count_of(file.arrays); ++i) {
    const LazyArray& array = file.arrays[i];
    if (variable_indices.contains(i)) continue;
    std::optional<uint32_t> checksum;
    for (auto& [state, stored] : stored_) {
      if (state->type != Type{array.dtype, array.shape}) continue;
      if (!checksum) checksum = crc32c(bytes_of_array(array.load()));
      if (!stored.checksum) stored.checksum = crc32c(bytes_of_array(stored.variable.value()));
      if (checksum != stored.checksum ||
          bytes_of_array(array.load()) != bytes_of_array(stored.variable.value()))
        continue;
      file.elsewhere[i] = stored.place;
      break;
    }
  }
}

void FrozenStore::remove_unused(const CheckpointFile& newest,
                                const std::vector<std::string>& older) const {
  std::set<std::string> unused;
  for (const FileEntry& entry : list_folder(folder_)) {
    if (!entry.is_folder && is_frozen_file_name(entry.name)) unused.insert(entry.name);
  }
  for (const std::string& name : newest.files_referred_to()) unused.erase(name);
  for (size_t i = 0; i < older.size() && !unused.empty(); ++i) {
    try {
      for (const std::string& name : decode_checkpoint(open_random(older[i])).files_referred_to())
        unused.erase(name);
    } catch (const Error&) {
      // It may need any of them. They go once it has gone.
      return;
    }
  }
  for (const std::string& name : unused) remove_file(folder_ + "/" + name);
}

}  // namespace lockstep
