#include "train/batch_stream.h"

#include "core/fail.h"

namespace lockstep {

int64_t whole_rows(const BatchGroup& group) {
  return group.global_rows > 0 ? group.global_rows : group.batches.front().x[0].shape()[0];
}

int64_t BatchGroup::count() const {
  return later.empty() ? std::ssize(batches) : 1 + later.front().count() / whole_rows(*this);
}

Element BatchGroup::batch(int64_t index) const {
  if (later.empty() || index == 0) return batches[index];
  const int64_t rows = whole_rows(*this);
  auto picked = later.begin();
  return batches.front().map(
      [&](const Array& /*first*/) { return picked++->rows((index - 1) * rows, index * rows); });
}

BatchStream::BatchStream(const Dataset& batches, Pass pass, std::shared_ptr<HostExchange> hosts,
                         int64_t position)
    : hosts_(std::move(hosts)),
      per_host_(source_of(batches).is_per_host() && hosts_->layout().hosts() > 1),
      position_(position) {
  if (!per_host_) pass.layout = hosts_->layout();
  reader_ = source_of(batches).open(pass);
  if (position > 0) reader_->skip(position);
}

BatchGroup BatchStream::read_own() {
  BatchGroup own;
  for (Item item; own.batches.empty() && reader_->next(item);) {
    ++position_;
    own.global_rows = item.global_rows;
    if (count_rows(own.batches.emplace_back(item.element())) == 0) own.batches.clear();
  }
  own.end_position = position_;
  return own;
}

bool BatchStream::read_ahead() {
  if (!next_.batches.empty()) return true;
  next_ = own_.empty() ? read_own() : std::move(own_.front());
  if (!own_.empty()) own_.pop_front();
  if (per_host_) join_shares();
  return !next_.batches.empty();
}

// Equal shares are already where the replicas need them. Others, as at the end of a shard, are
// dealt anew.
void BatchStream::join_shares() {
  const auto own = static_cast<int32_t>(next_.batches.empty() ? 0 : whole_rows(next_));
  const std::vector<HostExchange::Words> shares = hosts_->gather({own});
  if (shares == std::vector(shares.size(), shares[0]) && own % hosts_->layout().local == 0) {
    next_.global_rows = own * std::ssize(shares);
  } else {
    next_ = {{hosts_->join_rows(next_.batches.empty() ? nullptr : next_.batches.data())},
             0,
             next_.end_position};
  }
}

void BatchStream::expect_same_everywhere(int64_t batches, int64_t rows) {
  if (hosts_->layout().hosts() == 1 ||
      hosts_->agree({static_cast<int32_t>(batches), static_cast<int32_t>(rows)}))
    return;
  fail(
      "the hosts' data differ: host {} has {} batches of {} rows next, and another has not. Give "
      "every host the same data, or mark "
      "each one's own share with Dataset::per_host",
      hosts_->layout().host_index(), batches, rows);
}

bool BatchStream::has_next() {
  const bool found = read_ahead();
  expect_same_everywhere(found ? 1 : 0, found ? whole_rows(next_) : 0);
  return found;
}

bool BatchStream::pick_rows(BatchGroup& group, int64_t count) {
  Picks picks;
  const int64_t later = std::min(count - 1, reader_->alike_left().value_or(count));
  if (later == 0 || !reader_->pick_rows(later, picks)) return false;
  picks.whole->for_each([&](const Array& array) { group.later.push_back({array, picks.places}); });
  group.end_position = position_ += later;
  return true;
}

BatchGroup BatchStream::take(int64_t count) {
  BatchGroup group = std::exchange(next_, {});
  if (count > 1 && hosts_->layout().total == 1 && pick_rows(group, count)) return group;
  while (std::ssize(group.batches) < count && read_ahead() &&
         next_.global_rows == group.global_rows &&
         have_same_signature(group.batches.front(), next_.batches.front())) {
    group.batches.push_back(std::move(next_.batches.front()));
    next_.batches.clear();
    group.end_position = next_.end_position;
  }
  expect_same_everywhere(std::ssize(group.batches), whole_rows(group));
  return group;
}

BatchGroup BatchStream::guess(const std::function<int64_t(const BatchGroup& first)>& most) {
  BatchGroup group = next_;
  int64_t count = group.batches.empty() ? 1 : most(group);
  for (size_t i = 0; group.count() < count; ++i) {
    if (i == own_.size()) own_.push_back(read_own());
    BatchGroup own = own_[i];
    if (own.batches.empty() || (per_host_ && whole_rows(own) % hosts_->layout().local != 0)) break;
    if (per_host_) own.global_rows = whole_rows(own) * hosts_->layout().hosts();
    if (group.batches.empty()) {
      group = std::move(own);
      count = most(group);
    } else if (own.global_rows == group.global_rows &&
               have_same_signature(group.batches.front(), own.batches.front())) {
      group.batches.push_back(own.batches.front());
      group.end_position = own.end_position;
    } else {
      break;
    }
  }
  return count > 0 ? group : BatchGroup();
}

void BatchStream::confirm(const BatchGroup& guessed) {
  const int64_t later = guessed.count() - std::exchange(next_, {}).count();
  own_.erase(own_.begin(), own_.begin() + later);
}

}  // namespace lockstep
