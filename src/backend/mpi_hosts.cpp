#include <mpi.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <future>
#include <list>
#include <map>
#include <thread>

#include "backend/mpi_hosts.h"
#include "core/fail.h"

namespace lockstep {
namespace {

using Seconds = std::chrono::duration<double>;

void check_mpi(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> message{};
  int length = 0;
  MPI_Error_string(code, message.data(), &length);
  fail("MPI failed, so another host may have died: {}", message.data());
}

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

class MpiHosts : public Hosts {
 public:
  explicit MpiHosts(double timeout_seconds) : timeout_seconds_(timeout_seconds) {
    // MPI_Init has no timeout of its own.
    std::packaged_task<Session()> start(start_session);
    std::future<Session> started = start.get_future();
    std::thread(std::move(start)).detach();
    require(started.wait_for(Seconds(std::max(timeout_seconds, kLeastSecondsToStart))) ==
                std::future_status::ready,
            "the other hosts did not start within {} seconds",
            std::max(timeout_seconds, kLeastSecondsToStart));
    session_ = started.get();
    MPI_Comm_rank(session_.world, &index_);
    MPI_Comm_size(session_.world, &count_);
  }

  int index() const override { return index_; }
  int count() const override { return count_; }
  int index_on_machine() const override {
    return from_environment("OMPI_COMM_WORLD_LOCAL_RANK", from_environment("SLURM_LOCALID", 0));
  }
  int count_on_machine() const override {
    return from_environment("OMPI_COMM_WORLD_LOCAL_SIZE",
                            from_environment("SLURM_STEP_TASKS_PER_NODE", 1));
  }

  void all_reduce(void* values, int64_t count, DType dtype, double timeout_seconds) override {
    require(count <= INT32_MAX, "cannot all-reduce {} values at once", count);
    MPI_Datatype floats = size_of(dtype) == 4 ? MPI_FLOAT : MPI_DOUBLE;
    MPI_Datatype integers = size_of(dtype) == 4 ? MPI_INT32_T : MPI_INT64_T;
    run_collective(timeout_seconds, [&](MPI_Request* request) {
      return MPI_Iallreduce(MPI_IN_PLACE, values, static_cast<int>(count),
                            is_float(dtype) ? floats : integers, MPI_SUM, session_.world, request);
    });
  }

  void all_gather(void* parts, int64_t bytes, double timeout_seconds) override {
    require(bytes <= INT32_MAX, "cannot gather {} bytes from each host at once", bytes);
    run_collective(timeout_seconds, [&](MPI_Request* request) {
      return MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, parts, static_cast<int>(bytes), MPI_BYTE,
                            session_.world, request);
    });
  }

  void all_to_all(const void* sent, void* received, int64_t bytes,
                  double timeout_seconds) override {
    require(bytes <= INT32_MAX, "cannot send {} bytes to each host at once", bytes);
    run_collective(timeout_seconds, [&](MPI_Request* request) {
      return MPI_Ialltoall(sent, static_cast<int>(bytes), MPI_BYTE, received,
                           static_cast<int>(bytes), MPI_BYTE, session_.world, request);
    });
  }

  // Each entry is sent to every process, so a `get` is a local wait.
  void put(const std::string& key, const std::string& value) override {
    const std::scoped_lock lock(mutex_);
    start_pump();
    entries_[key] = value;
    for (int host = 0; host < count_; ++host) {
      if (host == index_) continue;
      auto& [message, request] = outbox_.emplace_back(key + '\0' + value, MPI_REQUEST_NULL);
      check_mpi(MPI_Isend(message.data(), count_of(message), MPI_CHAR, host, 0, session_.world,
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
                   [&](MPI_Request* request) { return MPI_Ibarrier(session_.world, request); });
    MPI_Finalize();
  }

 private:
  static constexpr double kLeastSecondsToStart = 60;

  struct Session {
    MPI_Comm world = MPI_COMM_NULL;
    /// False if the program started MPI itself, and so will end it.
    bool is_ours = false;
  };

  static Session start_session() {
    int running = 0;
    MPI_Initialized(&running);
    Session session{.is_ours = running == 0};
    int provided = 0;
    if (session.is_ours)
      check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &session.world));
    MPI_Comm_set_errhandler(session.world, MPI_ERRORS_RETURN);
    return session;
  }

  template <class Start>
  void run_collective(double timeout_seconds, const Start& start) {
    // A collective that was given up must never be driven on: its memory is gone.
    require(!broken_.exchange(true), "this job has lost a host, and cannot go on");
    MPI_Request request = MPI_REQUEST_NULL;
    const bool ended = poll_until(timeout_seconds, [&, started = false]() mutable {
      const std::scoped_lock lock(mutex_);
      if (!std::exchange(started, true)) check_mpi(start(&request));
      int done = 0;
      check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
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
    outbox_.remove_if([&](auto& sent) {
      return MPI_Test(&sent.second, &flag, MPI_STATUS_IGNORE) == MPI_SUCCESS && flag != 0;
    });
    for (MPI_Status status;
         MPI_Iprobe(MPI_ANY_SOURCE, 0, session_.world, &flag, &status) == MPI_SUCCESS &&
         flag != 0;) {
      int size = 0;
      MPI_Get_count(&status, MPI_CHAR, &size);
      auto& [message, request] = inbox_.emplace_back(std::string(size, '\0'), MPI_REQUEST_NULL);
      MPI_Irecv(message.data(), size, MPI_CHAR, status.MPI_SOURCE, 0, session_.world, &request);
    }
    inbox_.remove_if([&](auto& received) {
      if (MPI_Test(&received.second, &flag, MPI_STATUS_IGNORE) != MPI_SUCCESS || flag == 0)
        return false;
      const size_t gap = received.first.find('\0');
      entries_[received.first.substr(0, gap)] = received.first.substr(gap + 1);
      return true;
    });
  }

  double timeout_seconds_;
  Session session_;
  int index_ = 0;
  int count_ = 1;
  std::atomic<bool> broken_ = false;
  std::atomic<bool> finishing_ = false;
  std::mutex mutex_;
  std::thread pump_;
  std::map<std::string, std::string> entries_;
  std::list<std::pair<std::string, MPI_Request>> outbox_;
  std::list<std::pair<std::string, MPI_Request>> inbox_;
};

void finish_at_exit(int status, void* hosts) {
  try {
    if (status == 0) static_cast<MpiHosts*>(hosts)->finish();
  } catch (const Error& error) {
    warn(error.what());
  }
}

}  // namespace

std::shared_ptr<Hosts> join_mpi_hosts(double timeout_seconds) {
  // MPI starts once in a process, so this lives until the process ends.
  static MpiHosts* const hosts = [&] {
    auto* const joined = new MpiHosts(timeout_seconds);
    on_exit(finish_at_exit, joined);
    return joined;
  }();
  return {hosts, [](Hosts* /*kept*/) {}};
}

}  // namespace lockstep
