#include "backend/mpi_hosts.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <future>
#include <list>
#include <map>
#include <thread>

#include "backend/launch.h"
#include "backend/mpi_library.h"
#include "core/fail.h"

namespace lockstep {
namespace {

using Seconds = std::chrono::duration<double>;

/// Calls `is_done` until it is true or the time is up. It spins at first, since most waits are
/// short.
template <class IsDone>
bool poll_until(double timeout_seconds, IsDone is_done) {
  const auto start = std::chrono::steady_clock::now();
  while (!is_done()) {
    const double waited = Seconds(std::chrono::steady_clock::now() - start).count();
    if (waited > timeout_seconds) return false;
    waited < 0.05 ? std::this_thread::yield()
                  : std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return true;
}

template <class Handle>
class MpiHosts : public Hosts {
 public:
  MpiHosts(const SharedLibrary& library, double timeout_seconds)
      : mpi_{library}, timeout_seconds_(timeout_seconds) {
    // MPI_Init has no timeout of its own.
    std::packaged_task<Session()> start([mpi = mpi_] { return start_session(mpi); });
    std::future<Session> started = start.get_future();
    std::thread(std::move(start)).detach();
    require(started.wait_for(Seconds(std::max(timeout_seconds, kLeastSecondsToStart))) ==
                std::future_status::ready,
            "the other hosts did not start within {} seconds",
            std::max(timeout_seconds, kLeastSecondsToStart));
    session_ = started.get();
    mpi_.comm_rank(session_.world, &index_);
    mpi_.comm_size(session_.world, &count_);
  }

  int index() const override { return index_; }
  int count() const override { return count_; }
  int count_on_machine() const override { return read_launch().count_on_machine; }

  void all_reduce(void* values, int64_t count, DType dtype, double timeout_seconds) override {
    require(count <= INT32_MAX, "cannot all-reduce {} values at once", count);
    const Handle floats = size_of(dtype) == 4 ? mpi_.float32 : mpi_.float64;
    const Handle integers = size_of(dtype) == 4 ? mpi_.int32 : mpi_.int64;
    run_collective(timeout_seconds, [&](Handle* request) {
      return mpi_.iallreduce(mpi_.in_place, values, static_cast<int>(count),
                             is_float(dtype) ? floats : integers, mpi_.sum, session_.world,
                             request);
    });
  }

  void all_gather(void* parts, int64_t bytes, double timeout_seconds) override {
    require(bytes <= INT32_MAX, "cannot gather {} bytes from each host at once", bytes);
    run_collective(timeout_seconds, [&](Handle* request) {
      return mpi_.iallgather(mpi_.in_place, 0, mpi_.byte, parts, static_cast<int>(bytes), mpi_.byte,
                             session_.world, request);
    });
  }

  void all_to_all(const void* sent, void* received, int64_t bytes,
                  double timeout_seconds) override {
    require(bytes <= INT32_MAX, "cannot send {} bytes to each host at once", bytes);
    run_collective(timeout_seconds, [&](Handle* request) {
      return mpi_.ialltoall(sent, static_cast<int>(bytes), mpi_.byte, received,
                            static_cast<int>(bytes), mpi_.byte, session_.world, request);
    });
  }

  // Each entry is sent to every process, so a `get` is a local wait.
  void put(const std::string& key, const std::string& value) override {
    const std::scoped_lock lock(mutex_);
    start_pump();
    entries_[key] = value;
    for (int host = 0; host < count_; ++host) {
      if (host == index_) continue;
      auto& [message, request] = outbox_.emplace_back(key + '\0' + value, Handle{});
      check(mpi_, mpi_.isend(message.data(), count_of(message), mpi_.byte, host, 0, session_.world,
                             &request));
    }
  }

  std::optional<std::string> get(const std::string& key, double timeout_seconds) override {
    std::optional<std::string> value;
    poll_until(timeout_seconds, [&] {
      const std::scoped_lock lock(mutex_);
      start_pump();
      exchange_entries();
      if (entries_.contains(key)) value = entries_[key];
      return value.has_value();
    });
    return value;
  }

  /// A process that fails leaves without this, which makes the launcher end the others.
  void finish() {
    finishing_ = true;
    if (pump_.joinable()) pump_.join();
    if (!session_.is_ours) return;
    run_collective(timeout_seconds_,
                   [&](Handle* request) { return mpi_.ibarrier(session_.world, request); });
    mpi_.finalize();
  }

 private:
  using Api = Mpi<Handle>;
  using Status = typename Api::Status;

  static constexpr double kLeastSecondsToStart = 60;

  struct Session {
    Handle world{};
    /// False if the program started MPI itself, and so will end it.
    bool is_ours = false;
  };

  static void check(const Api& mpi, int code) {
    if (code == Api::kSuccess) return;
    std::array<char, Api::kMaxErrorString> message{};
    int length = 0;
    mpi.error_string(code, message.data(), &length);
    fail("MPI failed, so another host may have died: {}", message.data());
  }

  static Session start_session(const Api& mpi) {
    int running = 0;
    mpi.initialized(&running);
    Session session{.is_ours = running == 0};
    int provided = 0;
    if (session.is_ours)
      check(mpi, mpi.init_thread(nullptr, nullptr, Api::kThreadSerialized, &provided));
    check(mpi, mpi.comm_dup(mpi.comm_world, &session.world));
    mpi.comm_set_errhandler(session.world, mpi.errors_return);
    return session;
  }

  template <class Start>
  void run_collective(double timeout_seconds, const Start& start) {
    int has_ended = 0;
    mpi_.finalized(&has_ended);
    require(has_ended == 0, "the program has ended MPI, so the hosts can exchange nothing more");
    // A collective that was given up must never be driven on: its memory is gone.
    require(!broken_.exchange(true), "this job has lost a host, and cannot go on");
    Handle request{};
    const bool ended = poll_until(timeout_seconds, [&, started = false]() mutable {
      const std::scoped_lock lock(mutex_);
      if (!std::exchange(started, true)) check(mpi_, start(&request));
      int done = 0;
      Status status;
      check(mpi_, mpi_.test(&request, &done, &status));
      return done != 0;
    });
    if (!ended) finishing_ = true;
    require(ended,
            "host {} of {} waited {} seconds for the others; one has died or frozen. Raise the "
            "timeout if they are only slow",
            index_, count_, timeout_seconds);
    broken_ = false;
  }

  void start_pump() {
    if (pump_.joinable()) return;
    pump_ = std::thread([this] {
      for (; !finishing_; std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
        const std::scoped_lock lock(mutex_);
        exchange_entries();
      }
    });
  }

  void exchange_entries() {
    int flag = 0;
    Status status;
    outbox_.remove_if([&](auto& sent) {
      return mpi_.test(&sent.second, &flag, &status) == Api::kSuccess && flag != 0;
    });
    while (mpi_.iprobe(Api::kAnySource, 0, session_.world, &flag, &status) == Api::kSuccess &&
           flag != 0) {
      int size = 0;
      mpi_.get_count(&status, mpi_.byte, &size);
      auto& [message, request] = inbox_.emplace_back(std::string(size, '\0'), Handle{});
      mpi_.irecv(message.data(), size, mpi_.byte, status.source(), 0, session_.world, &request);
    }
    inbox_.remove_if([&](auto& received) {
      if (mpi_.test(&received.second, &flag, &status) != Api::kSuccess || flag == 0) return false;
      const size_t gap = received.first.find('\0');
      entries_[received.first.substr(0, gap)] = received.first.substr(gap + 1);
      return true;
    });
  }

  Api mpi_;
  double timeout_seconds_;
  Session session_;
  int index_ = 0;
  int count_ = 1;
  std::atomic<bool> broken_ = false;
  std::atomic<bool> finishing_ = false;
  std::mutex mutex_;
  std::thread pump_;
  std::map<std::string, std::string> entries_;
  std::list<std::pair<std::string, Handle>> outbox_;
  std::list<std::pair<std::string, Handle>> inbox_;
};

template <class Handle>
void finish_at_exit(int status, void* hosts) {
  try {
    if (status == 0) static_cast<MpiHosts<Handle>*>(hosts)->finish();
  } catch (const Error& error) {
    warn(error.what());
  }
}

template <class Handle>
Hosts* start_mpi_hosts(const SharedLibrary& library, double timeout_seconds) {
  auto* const hosts = new MpiHosts<Handle>(library, timeout_seconds);
  on_exit(finish_at_exit<Handle>, hosts);
  return hosts;
}

}  // namespace

std::shared_ptr<Hosts> join_mpi_hosts(double timeout_seconds) {
  // MPI starts once in a process, so this lives until the process ends.
  static Hosts* const hosts = [&] {
    const SharedLibrary library = load_mpi();
    return is_open_mpi(library) ? start_mpi_hosts<OpenMpiHandle>(library, timeout_seconds)
                                : start_mpi_hosts<MpichHandle>(library, timeout_seconds);
  }();
  return {hosts, [](Hosts* /*kept*/) {}};
}

}  // namespace lockstep
