#pragma once

#include <deque>
#include <optional>

#include "core/picked_rows.h"
#include "data/source.h"
#include "runtime/host_exchange.h"

namespace lockstep {

/// Batches that one program can run.
struct BatchGroup {
  std::vector<Element> batches;
  /// If positive, each batch has so many rows, of which this host holds only its own.
  int64_t global_rows = 0;
  /// The elements of the pass, up to and with the last of these.
  int64_t end_position = 0;
  /// If not empty, `batches` holds only the first, and this the rows of the others, for each of its
  /// arrays. Batches cost far less this way.
  std::vector<PickedRows> later{};

  int64_t count() const;
  Element batch(int64_t index) const;
};

/// One pass over a dataset of batches. On several hosts, each must make the same calls.
class BatchStream {
 public:
  /// It starts after the first `position` elements.
  BatchStream(const Dataset& batches, Pass pass, std::shared_ptr<HostExchange> hosts,
              int64_t position = 0);

  /// Whether another batch comes. Batches with no rows are passed over.
  bool has_next();
  /// The next batch, which must exist.
  const BatchGroup& peek() const { return next_; }
  /// At least one batch and at most `count`.
  BatchGroup take(int64_t count);

  /// What `take` would give if the other hosts' data is like this one's, found without asking them.
  /// `most` says how many batches may come, given the first. Nothing is taken yet.
  BatchGroup guess(const std::function<int64_t(const BatchGroup& first)>& most);
  /// Takes the batches that every host has guessed.
  void confirm(const BatchGroup& guessed);

 private:
  /// This host's next batch, as a group of one. Empty at the end.
  BatchGroup read_own();
  bool read_ahead();
  bool pick_rows(BatchGroup& group, int64_t count);
  void join_shares();
  void expect_same_everywhere(int64_t batches, int64_t rows);

  std::shared_ptr<HostExchange> hosts_;
  bool per_host_;
  ReaderPointer reader_;
  int64_t position_;
  BatchGroup next_;
  /// What `guess` has read beyond `next_`.
  std::deque<BatchGroup> own_;
};

/// The rows of each batch of a group, over all hosts.
int64_t whole_rows(const BatchGroup& group);

}  // namespace lockstep
