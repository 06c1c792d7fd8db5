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

int64_t ReplicaGroup::least_of_hosts(int64_t own) const {
  if (!hosts_) return own;
  std::vector<int64_t> all(hosts_->count());
  all[hosts_->index()] = own;
  hosts_->all_gather(all.data(), sizeof(int64_t), timeout_seconds_);
  return std::ranges::min(all);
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

std::byte* ReplicaGroup::staging(int index, int64_t bytes) {
  if (staging_.size() < bytes) {
    wait_for_all();
    if (index == 0) staging_ = Array::uninitialized({bytes}, DType::UInt8);
    wait_for_all();
  }
  return staging_.bytes();
}

void ReplicaGroup::sum_offered(size_t operand, int64_t first, int64_t count, DType dtype,
                               void* total) const {
  const auto part_of = [&](int replica) {
    return static_cast<const std::byte*>(offered_[replica][operand].input) + first * size_of(dtype);
  };
  std::memcpy(total, part_of(0), count * size_of(dtype));
  for (int replica = 1; replica < layout_.local; ++replica)
    add_values(total, part_of(replica), count, dtype);
}

// Each replica sums its share of every operand into one buffer, which hosts then sum in one call.
void ReplicaGroup::all_reduce(int index, std::span<const Summand> summands, DType dtype) {
  const auto width = static_cast<int64_t>(size_of(dtype));
  int64_t total = 0;
  for (const Summand& summand : summands) total += summand.count;
  offered_[index] = summands;
  wait_for_all();
  std::byte* const totals = staging(index, total * width);
  for (size_t i = 0, start = 0; i < summands.size(); start += summands[i++].count) {
    const int64_t first = summands[i].count * index / layout_.local;
    const int64_t count = summands[i].count * (index + 1) / layout_.local - first;
    sum_offered(i, first, count, dtype, totals + (start + first) * width);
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

// The parts meet in the first replica's output, which the others then copy.
void ReplicaGroup::all_gather(int index, const Summand& part) {
  offered_[index] = {&part, 1};
  wait_for_all();
  auto* const parts = static_cast<std::byte*>(offered_[0][0].output);
  std::memcpy(parts + (layout_.first + index) * part.count, part.input, part.count);
  wait_for_all();
  if (hosts_) {
    if (index == 0) hosts_->all_gather(parts, layout_.local * part.count, timeout_seconds_);
    wait_for_all();
  }
  if (index > 0) std::memcpy(part.output, parts, layout_.total * part.count);
  wait_for_all();
}

// Hosts send each other their own sums, a piece at a time, and add those in the hosts' order.
void ReplicaGroup::reduce_scatter(int index, const Summand& part, DType dtype) {
  constexpr int64_t kStagedValues = 1 << 20;
  constexpr int64_t kLeastPiece = 1 << 14;
  const auto width = static_cast<int64_t>(size_of(dtype));
  offered_[index] = {&part, 1};
  wait_for_all();
  if (!hosts_) sum_offered(0, index * part.count, part.count, dtype, part.output);
  const int64_t most = std::max(kStagedValues / layout_.total, kLeastPiece);
  for (int64_t first = 0; hosts_ && first < part.count; first += most) {
    const int64_t count = std::min(most, part.count - first);
    const int64_t bytes = count * width;
    std::byte* const sent = staging(index, 2 * bytes * layout_.total);
    std::byte* const received = sent + bytes * layout_.total;
    for (int owner = index; owner < layout_.total; owner += layout_.local)
      sum_offered(0, owner * part.count + first, count, dtype, sent + owner * bytes);
    wait_for_all();
    if (index == 0) hosts_->all_to_all(sent, received, layout_.local * bytes, timeout_seconds_);
    wait_for_all();
    std::byte* const total = static_cast<std::byte*>(part.output) + first * width;
    std::memcpy(total, received + index * bytes, bytes);
    for (int place = layout_.local + index; place < layout_.total; place += layout_.local)
      add_values(total, received + place * bytes, count, dtype);
    wait_for_all();
  }
  wait_for_all();
}

}  // namespace lockstep
