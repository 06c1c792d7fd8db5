#include "runtime/part_exchange.h"

#include <cstdlib>
#include <cstring>
#include <iostream>
#include <mutex>
#include <set>
#include <thread>

#include "core/fail.h"
#include "graph/parts.h"
#include "graph/trace.h"

namespace lockstep {
namespace {

/// Gives every host the words of all, from a program that is compiled once.
class WordGather {
 public:
  WordGather(Device& device, int64_t words_of_replica)
      : shape_{device.layout().local, words_of_replica} {
    Program program;
    program.split_feeds = {true};
    program.graph = trace_function({{DType::Int32, shape_.with(0, 1)}}, [&](const TensorList& own) {
      return TensorList{emit_filled({}, 0, DType::Int32), emit_filled({}, 0, DType::Float32),
                        emit(Op::AllGather, own, shape_.with(0, device.layout().total))};
    });
    executable_ = device.compile(program);
  }

  /// For this host to fill.
  Array blank() const { return Array::zeros(shape_, DType::Int32); }
  std::shared_ptr<Buffer> operator()(const Array& own) const {
    return executable_->run({}, *executable_->stage({own}, 1), {}).outputs[0];
  }

 private:
  Shape shape_;
  std::unique_ptr<Executable> executable_;
};

class PartExchange {
 public:
  /// What a host comes to a meeting for, unless it wants the value of some number.
  static constexpr int32_t kRunning = 0;
  static constexpr int32_t kLeaving = -1;

  /// It is never destroyed, since it works while the process exits.
  static PartExchange& instance() {
    static auto* const exchange = new PartExchange;
    return *exchange;
  }

  int32_t offer(const std::shared_ptr<Device>& device, std::shared_ptr<Buffer> parts,
                const Type& whole) {
    const std::scoped_lock lock(mutex_);
    if (!channel_) channel_ = std::make_unique<Channel>(device);
    if (offered_ == 0) on_exit(leave_at_exit, this);
    const ReplicaLayout layout = device->layout();
    offers_[++offered_] = {std::move(parts), layout.local,
                           layout.local * byte_size(part_type(whole, layout.total))};
    return offered_;
  }

  void fetch(int32_t number, const Array& whole) {
    const std::scoped_lock lock(mutex_);
    for (const int32_t wanted : wanted_values(meet(number)))
      send(wanted, wanted == number ? whole : Array());
  }

  void answer(int32_t purpose) {
    const std::scoped_lock lock(mutex_);
    if (!channel_) return;
    std::vector<Attendee> hosts = meet(purpose);
    for (; !wanted_values(hosts).empty(); hosts = meet(purpose)) {
      for (const int32_t wanted : wanted_values(hosts)) send(wanted, {});
    }
    if (purpose == kLeaving) return;
    for (int host = 0; host < count_of(hosts); ++host) {
      require(hosts[host].purpose == kRunning,
              "host {} has ended its program, and this one has not", host);
      require(hosts[host].offered == offered_,
              "host {} has placed {} sharded values, and this one {}; every host must set the same "
              "variables",
              host, hosts[host].offered, offered_);
    }
    std::erase_if(offers_, [](const auto& entry) { return entry.second.parts.use_count() == 1; });
    // A garbage collector frees variables when it likes, so the hosts must agree on the last one.
    if (std::ranges::all_of(hosts, [](const Attendee& host) { return host.kept == 0; }))
      channel_.reset();
  }

 private:
  struct Attendee {
    int32_t purpose, offered, kept;
  };
  struct Offer {
    std::shared_ptr<Buffer> parts;
    int local_replicas;
    int64_t bytes_of_host;
  };
  /// One device serves all meetings, whichever the hosts are about to use.
  struct Channel {
    static constexpr int64_t kPieceWords = 1 << 19;

    explicit Channel(std::shared_ptr<Device> own)
        : device(std::move(own)),
          meeting(*device, sizeof(Attendee) / sizeof(int32_t)),
          piece(*device, std::max<int64_t>(kPieceWords / device->layout().total, 1 << 14)) {}

    std::shared_ptr<Device> device;
    WordGather meeting;
    WordGather piece;
  };

  // On a thread of its own, since this one's thread-local objects are gone by now.
  static void leave_at_exit(int status, void* exchange) {
    if (status != 0) return;
    std::thread([exchange] {
      try {
        static_cast<PartExchange*>(exchange)->answer(kLeaving);
      } catch (const std::exception& error) {
        std::cerr << "warning: " << error.what() << '\n';
      }
    }).join();
  }

  static std::set<int32_t> wanted_values(const std::vector<Attendee>& hosts) {
    std::set<int32_t> numbers;
    for (const Attendee& host : hosts) {
      if (host.purpose > 0) numbers.insert(host.purpose);
    }
    return numbers;
  }

  std::vector<Attendee> meet(int32_t purpose) const {
    const Attendee own{purpose, offered_, count_of(offers_)};
    const Array words = channel_->meeting.blank();
    std::memcpy(words.bytes(), &own, sizeof(own));
    const Array all = channel_->meeting(words)->download();
    std::vector<Attendee> hosts(channel_->device->layout().hosts());
    for (size_t host = 0; host < hosts.size(); ++host)
      std::memcpy(&hosts[host], all.bytes() + host * words.byte_size(), sizeof(Attendee));
    return hosts;
  }

  /// `whole` is undefined on a host that does not want it.
  void send(int32_t number, const Array& whole) const {
    require(offers_.contains(number),
            "another host reads a sharded variable that this one has freed; keep the model on "
            "every host");
    const Offer& offer = offers_.at(number);
    const Array own = Array::zeros({offer.bytes_of_host}, DType::UInt8);
    copy_own_parts(*offer.parts, offer.local_replicas, own);
    const Array piece = channel_->piece.blank();
    for (size_t first = 0; first < own.byte_size(); first += piece.byte_size()) {
      const size_t count = std::min(piece.byte_size(), own.byte_size() - first);
      std::memcpy(piece.bytes(), own.bytes() + first, count);
      const std::shared_ptr<Buffer> gathered = channel_->piece(piece);
      if (!whole.defined()) continue;
      const Array pieces = gathered->download();
      for (size_t host = 0, start = first; start < whole.byte_size(); start += own.byte_size()) {
        std::memcpy(whole.bytes() + start, pieces.bytes() + host++ * piece.byte_size(),
                    std::min(count, whole.byte_size() - start));
      }
    }
  }

  std::mutex mutex_;
  /// Null while the hosts do not meet.
  std::unique_ptr<Channel> channel_;
  std::map<int32_t, Offer> offers_;
  int32_t offered_ = 0;
};

}  // namespace

int32_t offer_parts(const std::shared_ptr<Device>& device, std::shared_ptr<Buffer> parts,
                    const Type& whole) {
  return PartExchange::instance().offer(device, std::move(parts), whole);
}

void fetch_parts(int32_t number, const Array& whole) {
  PartExchange::instance().fetch(number, whole);
}

void answer_other_hosts() { PartExchange::instance().answer(PartExchange::kRunning); }

void copy_own_parts(const Buffer& parts, int local_replicas, const Array& target) {
  size_t start = 0;
  for (int replica = 0; replica < local_replicas && start < target.byte_size(); ++replica) {
    const Array part = parts.download_part(replica);
    std::memcpy(target.bytes() + start, part.bytes(),
                std::min(part.byte_size(), target.byte_size() - start));
    start += part.byte_size();
  }
}

}  // namespace lockstep
