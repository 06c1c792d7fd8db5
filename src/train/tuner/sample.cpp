#include "train/tuner/sample.h"

#include "core/fail.h"
#include "core/random.h"
#include "data/source.h"
#include "train/tuner/stopwatch.h"

namespace lockstep::tuner {
namespace {

constexpr int64_t kMostSampledRows = 32768;
constexpr size_t kMostSampledBytes = size_t{512} << 20U;

/// Batches whose rows have one shape.
struct AlikeBatches {
  std::vector<Element> batches;
  int64_t rows = 0;

  bool admits(const Element& batch) const {
    const auto first_row = [](const Array& array) { return array.rows(0, 1); };
    return have_same_signature(batches.front().map(first_row), batch.map(first_row));
  }
};

}  // namespace

Sample::Sample(const Model& model, const Data& data, std::vector<std::string>& caveats)
    : model_(model), arrays_(data.arrays()) {
  if (const std::optional<Dataset>& batches = data.dataset()) read(*batches, caveats);
  rows_ = arrays_.x.empty() ? 0 : count_rows(arrays_);
  seed_ = static_cast<uint32_t>(
      state_of(model).hosts()->smallest(static_cast<int32_t>(current_random_seed())));
  require(state_of(model).hosts()->agree({static_cast<int32_t>(rows_)}),
          "the hosts' data differ: this one has {} rows, and another has not. Give every host the "
          "same data, or mark each one's own share with Dataset::per_host",
          rows_);
  require(rows_ > 0, "the data is empty");
}

void Sample::read(const Dataset& batches, std::vector<std::string>& caveats) {
  HostExchange& hosts = *state_of(model_).hosts();
  const int shares = source_of(batches).is_per_host() ? hosts.layout().hosts() : 1;
  const Stopwatch stopwatch(model_);
  const ReaderPointer reader = source_of(batches).open({.peeking = true});
  std::vector<AlikeBatches> kinds;
  int64_t rows = 0;
  size_t bytes = 0;
  for (Item item; is_whole_ && reader->next(item);) {
    const Element batch = item.element();
    const int64_t count = count_rows(batch);
    if (count == 0) continue;
    auto kind =
        std::ranges::find_if(kinds, [&](const AlikeBatches& some) { return some.admits(batch); });
    if (kind == kinds.end()) kind = kinds.emplace(kinds.end());
    kind->batches.push_back(batch);
    kind->rows += count;
    rows += count;
    batch.for_each([&](const Array& array) { bytes += array.byte_size(); });
    given_batch_size_ = std::max(given_batch_size_, count * shares);
    is_whole_ = rows * shares < kMostSampledRows && bytes * shares < kMostSampledBytes;
  }
  const double seconds = stopwatch.seconds();
  const auto largest = [&](int64_t own) { return -hosts.smallest(-static_cast<int32_t>(own)); };
  seconds_per_row_ = seconds / std::max(largest(rows * shares), 1);
  given_batch_size_ = largest(given_batch_size_);
  is_whole_ = !hosts.any(!is_whole_);

  if (!kinds.empty())
    arrays_ = concatenate_rows(std::ranges::max(kinds, {}, &AlikeBatches::rows).batches);
  if (shares > 1 && hosts.any(!kinds.empty()))
    arrays_ = hosts.join_rows(kinds.empty() ? nullptr : &arrays_);
  if (hosts.any(kinds.size() > 1)) {
    caveats.push_back(
        text("The batches come in several shapes. Only the commonest was measured: {} rows of {}.",
             count_rows(arrays_), arrays_.x[0].row(0).shape()));
  }
}

Dataset::Iterator Sample::batches(int64_t size, int64_t order) const {
  const Dataset rows = Dataset::from_arrays(arrays_.x, arrays_.y, arrays_.sample_weight);
  const auto seed = static_cast<int64_t>(random_bits(seed_, order));
  return to_batches(model_, rows.shuffle(rows_, {.seed = seed}).repeat().batch(size), {}, false)
      .iterate();
}

}  // namespace lockstep::tuner
