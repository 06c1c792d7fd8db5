#include "train/checkpoints/folder.h"

#include <charconv>
#include <csignal>

#include "core/fail.h"
#include "io/scratch_file.h"

namespace lockstep {

void CheckpointFolder::Saved::restore(const Lister& list) const {
  auto checkpoint = Internals::make<Checkpoint>(contents, true);
  try {
    list(checkpoint);
  } catch (const Error& error) {
    fail("cannot resume from {}: {}. To start a new run, use another folder", path, error.what());
  }
}

CheckpointFolder::CheckpointFolder(const std::string& model_dir,
                                   std::shared_ptr<HostExchange> hosts, int keep, bool only_finite)
    : folder_(model_dir + (model_dir.ends_with('/') ? "" : "/") + "checkpoints"),
      hosts_(std::move(hosts)),
      keep_(keep),
      only_finite_(only_finite) {
  require(!model_dir.empty(), "the folder for checkpoints is empty text");
  require(keep >= 1, "at least 1 checkpoint must be kept, got {}", keep);
  if (!is_chief()) return;
  lock_.emplace(folder_, model_dir);
  remove_abandoned_writes(folder_);
  remove_abandoned_writes(model_dir);
}

CheckpointFolder::~CheckpointFolder() {
  try {
    wait();
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

std::string CheckpointFolder::path_of(int64_t step) const {
  return text("{}/step-{:09}.ckpt", folder_, step);
}

std::vector<int64_t> CheckpointFolder::list_steps() const {
  constexpr std::string_view kPrefix = "step-";
  std::vector<int64_t> steps;
  for (const FileEntry& entry : list_folder(folder_)) {
    if (entry.is_folder || !entry.name.starts_with(kPrefix)) continue;
    int64_t step = -1;
    std::from_chars(&entry.name[kPrefix.size()], entry.name.data() + entry.name.size(), step);
    if (step >= 0 && path_of(step) == folder_ + "/" + entry.name) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

// A file that cannot be read is an error rather than damage: the next try may read it.
std::optional<std::string> CheckpointFolder::open(int64_t step, Opened& opened) const {
  std::optional<std::string> damage = with_context("cannot read " + path_of(step), [&] {
    opened.bytes = local_copy(open_random(path_of(step)));
    return checkpoint_damage(*opened.bytes);
  });
  if (damage) return damage;
  const CheckpointFile file = with_context("cannot resume from " + path_of(step),
                                           [&] { return decode_checkpoint(opened.bytes); });
  for (const std::string& name : file.files_referred_to()) {
    if (opened.frozen.contains(name)) continue;
    const std::string path = folder_ + "/" + name;
    if (!file_exists(path)) return text("its frozen weights, {}, are missing", name);
    SharedFile bytes;
    damage = with_context("cannot read " + path, [&] {
      bytes = local_copy(open_random(path));
      return frozen_file_damage(name, *bytes);
    });
    if (damage) return text("its frozen weights are in {}, and {}", name, *damage);
    opened.frozen[name] = bytes;
  }
  return std::nullopt;
}

CheckpointFolder::Opened CheckpointFolder::open_newest() {
  Opened opened;
  std::vector<std::string> faults;
  for (const int64_t step : list_steps()) {
    if (const std::optional<std::string> damage = open(step, opened)) {
      faults.push_back(text("{} is damaged: {}", path_of(step), *damage));
      damaged_steps_.push_back(step);
      continue;
    }
    if (!faults.empty())
      warn(text("{}. Falling back to the checkpoint of step {}", join(faults, "; "), step));
    committed_step_ = step;
    return opened;
  }
  require(faults.empty(), "no checkpoint is whole: {}. To start again, delete {}",
          join(faults, "; "), folder_);
  return {};
}

// A listing is cheap, and reading is not. So only a host that lists a step which is newer than the
// best so far, and which no host before it has listed, reads its files.
int CheckpointFolder::open_newest_anywhere(Opened& opened) {
  const auto from_each = [&](int64_t own) {
    std::vector<int64_t> steps;
    for (const auto& words :
         hosts_->gather({static_cast<int32_t>(own >> 31), static_cast<int32_t>(own & INT32_MAX)}))
      steps.push_back(int64_t{words[0]} * (int64_t{1} << 31) + words[1]);
    return steps;
  };
  const std::vector<int64_t> own =
      is_chief() || is_local(folder_) ? list_steps() : std::vector<int64_t>();
  const std::vector<int64_t> listed = from_each(own.empty() ? -1 : own.front());
  int holder = 0;
  int64_t best = -1;
  for (int host = 0; host < count_of(listed); ++host) {
    if (listed[host] <= best || contains(std::span(listed).first(host), listed[host])) continue;
    const bool is_own = host == hosts_->layout().host_index();
    if (is_own) opened = open_newest();
    const int64_t whole =
        from_each(is_own && opened.bytes ? committed_step_.value_or(-1) : -1)[host];
    if (whole > best) holder = host;
    best = std::max(best, whole);
  }
  if (holder != hosts_->layout().host_index()) opened = {};
  return holder;
}

// In pieces, so that no host holds it all in memory.
SharedFile CheckpointFolder::from_host(int host, SharedFile file) {
  if (hosts_->layout().hosts() == 1) return file;
  constexpr uint64_t kPiece = 4 << 20;
  const uint64_t size =
      std::stoull(hosts_->broadcast(std::to_string(file ? file->size() : 0), host));
  const auto copy = std::make_shared<ScratchFile>();
  for (uint64_t offset = 0; offset < size; offset += kPiece) {
    std::string piece(std::min(kPiece, size - offset), '\0');
    if (file) file->read_at(offset, piece.data(), piece.size());
    piece = hosts_->broadcast(std::move(piece), host);
    if (!file) copy->append(piece.data(), piece.size());
  }
  return copy->size() > 0 ? copy : file;
}

std::optional<CheckpointFolder::Saved> CheckpointFolder::newest() {
  wait();
  Opened opened;
  const int holder = open_newest_anywhere(opened);
  const SharedFile bytes = from_host(holder, opened.bytes);
  if (!bytes) return std::nullopt;
  last_step_ = std::stoll(hosts_->broadcast(std::to_string(committed_step_.value_or(0)), holder));
  const Saved saved{path_of(last_step_), last_step_, std::make_shared<Checkpoint::Contents>()};
  with_context("cannot resume from " + saved.path, [&] {
    CheckpointFile& file = saved.contents->file = decode_checkpoint(bytes);
    for (const std::string& name : file.files_referred_to())
      file.link(name, from_host(holder, opened.frozen[name]));
  });
  saved.contents->on_frozen_restored = [this](const Variable& variable, const ArrayPlace& place) {
    frozen_.note_place(variable, place);
  };
  return saved;
}

void CheckpointFolder::save(int64_t step, const Lister& list) {
  require(step >= last_step_, "cannot save a checkpoint of step {} after step {}", step,
          last_step_);
  last_step_ = step;
  if (!is_chief()) return;
  wait();
  const auto contents = std::make_shared<Checkpoint::Contents>();
  auto checkpoint = Internals::make<Checkpoint>(contents, false);
  list(checkpoint);
  const std::vector<Variable> frozen = frozen_.choose(*contents);
  const bool is_copied = contents->copy_variables(frozen);
  if (const auto weight = only_finite_ ? contents->non_finite_weight(frozen) : std::nullopt) {
    return warn(text("the checkpoint of step {} is left out: the weight \"{}\" holds NaN or inf",
                     step, *weight));
  }
  frozen_.store(frozen, step, *contents);
  // Without memory for a copy, training waits while the variables go out one at a time.
  if (!is_copied) return commit(step, contents->file);
  writing_ = std::async(std::launch::async, [this, step, contents] {
    commit(step, std::exchange(contents->file, {}));
  });
}

// Older files go only once the new one is safe.
void CheckpointFolder::commit(int64_t step, const CheckpointFile& file) {
  write_file(path_of(step), *with_context("cannot write " + path_of(step),
                                          [&] { return encode_checkpoint(file); }));
  committed_step_ = step;
  int kept = 1;
  std::vector<std::string> others;
  for (const int64_t other : list_steps()) {
    if (other == step) continue;
    if (contains(damaged_steps_, other) || (other < step && ++kept > keep_)) {
      remove_file(path_of(other));
    } else {
      others.push_back(path_of(other));
    }
  }
  damaged_steps_.clear();
  frozen_.remove_unused(file, others);
}

void CheckpointFolder::wait() {
  if (writing_.valid()) writing_.get();
}

void CheckpointFolder::check_last_write() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    wait();
}

int CheckpointFolder::poll() {
  check_last_write();
  return -hosts_->smallest(-SignalCatcher::caught());
}

void CheckpointFolder::exit_on(int signal) {
  SignalCatcher::mark_handled();
  wait();
  // A launcher kills the other hosts as soon as one exits, so they all wait for the chief.
  const std::string outcome = hosts_->broadcast(
      committed_step_ ? text("Saved {}; run again to resume", path_of(*committed_step_))
                      : "There is no checkpoint yet");
  throw Interrupted(text("stopped by {} at step {}. {}", signal == SIGINT ? "SIGINT" : "SIGTERM",
                         last_step_, outcome),
                    signal);
}

}  // namespace lockstep
