#pragma once

#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <vector>

#include "lockstep/group.h"

namespace lockstep {

/// Gives the next element, or nothing at the end.
using Generator = std::function<std::optional<Element>()>;

struct ShuffleOptions {
  /// Without one it takes the next key of `set_random_seed`.
  std::optional<std::int64_t> seed{};
  bool reshuffle_each_iteration = true;
};

struct BatchOptions {
  bool drop_remainder = false;
};

struct MapOptions {
  /// With more than one, the function must be safe to call from several threads. 0 means one for
  /// each core. The order of elements never changes.
  int threads = 1;
  /// For a map over batches: promises that the function treats each row alone, so that each of
  /// several hosts can still read only its own rows.
  bool rowwise = false;
};

struct PadOptions {
  /// What fills x. Targets are filled with `y_value`, and sample weights with 0.
  double value = 0;
  double y_value = 0;
  /// Lengths are rounded up to a multiple of this, since each new shape costs a compilation.
  std::int64_t multiple = 1;
  bool drop_remainder = false;
};

struct SlidingWindowOptions {
  /// From the start of one window to that of the next.
  std::int64_t shift = 1;
  /// Between the elements of a window.
  std::int64_t stride = 1;
  /// The target and weight are those of the element so far past the window's last. Where the
  /// elements have no y, a horizon above 0 makes that element's x the target. Without a horizon,
  /// they are stacked as x is.
  std::optional<std::int64_t> horizon = 0;
};

struct InterleaveOptions {
  /// The parts that are open at a time. 0 means all.
  int cycle_length = 0;
  /// The elements that a part gives in its turn.
  std::int64_t block_length = 1;
  /// Opens the parts in a random order.
  std::optional<ShuffleOptions> shuffle{};
};

struct ArraySpec {
  DType dtype = DType::Float32;
  Shape shape{};
};

/// A recipe for a sequence of elements. Each method returns a new dataset. The order of a pass
/// depends on the seeds and on the number of that pass alone.
class Dataset {
 public:
  class Source;
  class Reader;

  /// What `size` gives when there is no count.
  static constexpr std::int64_t kUnknownSize = -1;
  static constexpr std::int64_t kInfinite = -2;

  /// One pass over a dataset.
  class Iterator {
   public:
    std::optional<Element> next();
    /// The next `count` elements, or all that are left.
    std::vector<Element> take(std::int64_t count);
    /// Moves on without reading, where the source allows. Returns how many it passed.
    std::int64_t skip(std::int64_t count);

    // For range-based loops.
    const Element& operator*() const { return current_; }
    Iterator& operator++();
    bool operator==(std::default_sentinel_t /*end*/) const { return ended_; }

   private:
    friend class Dataset;

    std::shared_ptr<Reader> reader_;
    Element current_;
    bool ended_ = false;
  };

  /// The rows of some arrays, which it shares rather than copies. float64 becomes float32.
  static Dataset from_arrays(const Arrays& x, const Arrays& y = {},
                             const Arrays& sample_weight = {});
  /// `start` is called for each pass. It cannot seek, so a resumed run starts the pass again and
  /// drops the elements that were used. That is exact if it then gives the same ones.
  static Dataset from_generator(std::function<Generator()> start);
  /// A source that cannot start again: each pass goes on where the one before stopped. It has
  /// no position to return to; docs/data.md says how a run on it resumes.
  static Dataset from_generator(Generator generator);
  /// A generator that is told the pass and the element to start at, so a resume replays nothing.
  /// Its elements must depend on these two alone. Past the end, it gives none.
  static Dataset from_generator(
      std::function<Generator(std::uint64_t pass, std::int64_t position)> start);
  /// Reads the parts side by side, until the shortest ends. The x of each part takes the role and
  /// the name that the part has here; its own targets and weights stay such.
  static Dataset zip(const Labelled<Dataset>& parts);
  /// Takes elements from the parts in turn. When one ends, the next that waits takes its place.
  static Dataset interleave(std::vector<Dataset> parts, const InterleaveOptions& options = {});

  Dataset repeat(std::int64_t count = kInfinite) const;
  /// Draws from a buffer of `buffer_size` elements. A buffer as large as the data shuffles it
  /// fully.
  Dataset shuffle(std::int64_t buffer_size, const ShuffleOptions& options = {}) const;
  Dataset batch(std::int64_t size, const BatchOptions& options = {}) const;
  /// Pads every axis to the longest in its batch.
  Dataset padded_batch(std::int64_t size, const PadOptions& options = {}) const;
  /// Makes batches of sequences of like length, which is that of the first input's first axis.
  /// Each is padded to the least of `lengths` that holds it; longer ones as in `padded_batch`.
  Dataset bucket_by_length(std::vector<std::int64_t> lengths, std::int64_t batch_size,
                           const PadOptions& options = {}) const;
  /// Sliding windows of `size` elements, stacked along a new first axis. Short ones are left out.
  Dataset window(std::int64_t size, const SlidingWindowOptions& options = {}) const;
  Dataset filter(std::function<bool(const Element&)> keep) const;
  /// Keeps the elements in memory as they are read. Every pass then gives those of the first, so
  /// shuffle after it.
  Dataset cache() const;
  /// Every `count`th element, from the one at `index`.
  Dataset shard(std::int64_t count, std::int64_t index) const;
  /// `function` must not write to the arrays that it is given.
  Dataset map(std::function<Element(const Element&)> function,
              const MapOptions& options = {}) const;
  /// Reads ahead on another thread. With a depth of 0, it reads further as it finds the need.
  Dataset prefetch(int depth = 0) const;
  Dataset take(std::int64_t count) const;
  Dataset skip(std::int64_t count) const;
  /// For a job on several hosts, which otherwise must all have the same data, and each read only
  /// their rows of it. Marks this as the host's own share: in `fit`, `evaluate` and `predict`, the
  /// hosts' batches together make one global batch. Shares may differ in length.
  Dataset per_host() const;

  /// The elements in a pass, kUnknownSize or kInfinite.
  std::int64_t size() const;
  /// From the first element, which no later pass misses. A batch axis that may fall short is
  /// unknown.
  Labelled<ArraySpec> element_spec() const;

  Iterator iterate(std::int64_t pass = 0) const;
  /// Each loop over a dataset makes its next pass.
  Iterator begin() const;
  static std::default_sentinel_t end() { return {}; }

 private:
  friend struct Internals;
  explicit Dataset(std::shared_ptr<const Source> source);

  std::shared_ptr<const Source> source_;
  std::shared_ptr<std::int64_t> next_pass_;
};

}  // namespace lockstep
