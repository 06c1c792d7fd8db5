#pragma once

#include <future>

#include "io/folder_lock.h"
#include "runtime/host_exchange.h"
#include "train/checkpoints/frozen_store.h"
#include "train/checkpoints/signals.h"

namespace lockstep {

/// The checkpoint files of one run. Only the chief writes them, so hosts need not share a disk.
/// Every host must make the same calls.
class CheckpointFolder {
 public:
  using Lister = std::function<void(Checkpoint&)>;

  struct Saved {
    std::string path;
    int64_t step = 0;
    std::shared_ptr<Checkpoint::Contents> contents;

    /// Its errors name the file. The folder must still be alive.
    void restore(const Lister& list) const;
  };

  /// With `only_finite`, a checkpoint whose weights hold NaN or inf is left out, with a
  /// warning.
  CheckpointFolder(const std::string& model_dir, std::shared_ptr<HostExchange> hosts, int keep,
                   bool only_finite);
  /// Waits for the last write, and only warns if it failed.
  ~CheckpointFolder();
  CheckpointFolder(const CheckpointFolder&) = delete;
  CheckpointFolder& operator=(const CheckpointFolder&) = delete;

  /// The newest that is whole, on any host: the chief of a TPU slice can change between starts.
  std::optional<Saved> newest();
  void save(int64_t step, const Lister& list);
  /// Throws if the last write failed.
  void wait();
  /// As `wait`, if that write has ended.
  void check_last_write();
  /// The signal that any host has had, or 0. Also checks the last write.
  int poll();
  /// Waits until the chief has committed, then throws Interrupted.
  [[noreturn]] void exit_on(int signal);

 private:
  bool is_chief() const { return hosts_->layout().host_index() == 0; }
  std::string path_of(int64_t step) const;
  /// Newest first.
  std::vector<int64_t> list_steps() const;
  /// A checkpoint and, by name, the files of frozen weights that it refers to.
  struct Opened {
    SharedFile bytes;
    std::map<std::string, SharedFile> frozen;
  };
  /// Returns what is wrong with it, if anything. `opened` keeps whole files from call to call.
  std::optional<std::string> open(int64_t step, Opened& opened) const;
  /// Its bytes are null if there is none.
  Opened open_newest();
  /// Returns the host whose disk has the newest. That one has opened it.
  int open_newest_anywhere(Opened& opened);
  SharedFile from_host(int host, SharedFile file);
  void commit(int64_t step, const CheckpointFile& file);

  SignalCatcher signals_;
  std::string folder_;
  FrozenStore frozen_{folder_};
  std::shared_ptr<HostExchange> hosts_;
  int keep_;
  bool only_finite_;
  std::optional<FolderLock> lock_;
  int64_t last_step_ = 0;
  // The writer's, while it runs.
  std::optional<int64_t> committed_step_;
  std::vector<int64_t> damaged_steps_;
  std::future<void> writing_;
};

}  // namespace lockstep
