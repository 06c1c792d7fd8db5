#include "backend/replica_group.h"

#include "backend/cpu/simd/vector_ops.h"
#include "core/fail.h"

namespace lockstep {
namespace {

template <class T>
void add_each(void* total, const void* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(total)[i] += static_cast<const T*>(values)[i];
}

void add_values(void* total, const void* values, int64_t count, DType dtype) {
  if (dtype == DType::Float32)
    return cpu::vector_ops().add_into(static_cast<float*>(total), static_cast<const float*>(values),
                                      count);
  if (dtype == DType::Float64) return add_each<double>(total, values, count);
  dtype == DType::Int32 ? add_each<uint32_t>(total, values, count)
                        : add_each<uint64_t>(total, values, count);
}

}  // namespace

ReplicaGroup::ReplicaGroup(int local_replicas, std::shared_ptr<Hosts> hosts, double timeout_seconds,
                           std::span<const cpu::Processors> places)
    : layout_{local_replicas * (hosts ? hosts->count() : 1), local_replicas,
              local_replicas * (hosts ? hosts->index() : 0)},
      hosts_(std::move(hosts)),
      timeout_seconds_(timeout_seconds),
      threads_(local_replicas, places),
      offered_(local_replicas) {
  if (!hosts_) return;
  std::vector<int32_t> counts(hosts_->count());
  counts[hosts_->index()] = local_replicas;
  hosts_->all_reduce(counts.data(), hosts_->count(), DType::Int32, timeout_seconds_);
  require(counts == std::vector(counts.size(), local_replicas),
          "every host needs the same number of replicas, but they have {}", join(counts));
}

// A thread of the pool starts on its own task and helps only once that is done, so replicas that
// wait for each other never share a thread.
void ReplicaGroup::run(const std::function<void(const Member&)>& action) {
  if (layout_.local == 1) return action({this, 0});
  std::exception_ptr first_error;
  arrived_ = 0;
  failed_ = false;
  cpu::Workers(threads_).run(layout_.local, [&](int64_t index, float* /*scratch*/) {
    try {
      action({this, static_cast<int>(index)});
    } catch (...) {
      if (!failed_.exchange(true)) first_error = std::current_exception();
      ++round_;
      round_.notify_all();
    }
  });
  if (first_error) std::rethrow_exception(first_error);
}

void ReplicaGroup::wait_for_all() {
  if (layout_.local == 1) return;
  const uint32_t round = round_;
  if (++arrived_ == layout_.local) {
    arrived_ = 0;
    ++round_;
    round_.notify_all();
  } else if (!failed_ && !cpu::wait_briefly([&] { return round_ != round; })) {
    round_.wait(round);
  }
  require(!failed_, "another replica failed");
}

// Each replica sums its share of every operand into one buffer, which hosts then sum in one call.
void ReplicaGroup::all_reduce(int index, std::span<const Summand> summands, DType dtype) {
  const auto width = static_cast<int64_t>(size_of(dtype));
  int64_t total = 0;
  for (const Summand& summand : summands) total += summand.count;
  offered_[index] = summands;
  wait_for_all();
  if (totals_.size() < total * width) {
    wait_for_all();
    if (index == 0) totals_ = Array::uninitialized({total * width}, DType::UInt8);
    wait_for_all();
  }
  std::byte* const totals = totals_.bytes();
  for (size_t i = 0, start = 0; i < summands.size(); start += summands[i++].count) {
    const int64_t first = summands[i].count * index / layout_.local;
    const int64_t count = summands[i].count * (index + 1) / layout_.local - first;
    const auto part_of = [&](int replica) {
      return static_cast<const std::byte*>(offered_[replica][i].input) + first * width;
    };
    std::memcpy(totals + (start + first) * width, part_of(0), count * width);
    for (int replica = 1; replica < layout_.local; ++replica)
      add_values(totals + (start + first) * width, part_of(replica), count, dtype);
  }
  wait_for_all();
  if (hosts_) {
    if (index == 0) hosts_->all_reduce(totals, total, dtype, timeout_seconds_);
    wait_for_all();
  }
  for (size_t i = 0, start = 0; i < summands.size(); start += summands[i++].count) {
    std::memcpy(summands[i].output, totals + start * width, summands[i].count * width);
  }
}

}  // namespace lockstep
