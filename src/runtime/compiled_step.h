#pragma once

#include <list>
#include <set>
#include <span>

#include "core/picked_rows.h"
#include "lockstep/config.h"
#include "lockstep/error.h"
#include "runtime/step_context.h"

namespace lockstep {

/// A check failed. The steps before it ran, and it changed nothing.
class StepFault : public Error {
 public:
  StepFault(const Check& check, const Outcome& outcome);

  int completed_steps;
  bool is_of_loss;
};

/// Whether two batches can run in one program.
bool have_same_signature(const Element& a, const Element& b, bool keep_dtypes = false);

struct StepOptions {
  /// 0 lets the device choose.
  int steps_per_execution = 0;
  /// Whether logs hold the values of every step, stacked.
  bool stack_outputs = false;
  bool keep_dtypes = false;
};

/// The programs of one function, one for each signature of batch.
class CompiledStep {
 public:
  /// Beyond so many, the one that was used longest ago goes.
  static constexpr int kMostPrograms = 128;

  struct Variant {
    /// With empty arrays, which only give the structure.
    Element signature;
    /// Those of the whole batch.
    std::vector<Type> feed_types;
    TracedStep traced;
    std::unique_ptr<Executable> executable;
    Sharding sharding = Sharding::None;
    /// 0 once its program has gone.
    int64_t last_use = 0;
    /// Whether it was the first to use or to assign some variable. Its trace then stays.
    bool introduces_state = false;
  };
  /// Batches on their way to the device. They must run before many other shapes have.
  struct Staged {
    Variant* variant = nullptr;
    std::unique_ptr<Feeds> feeds;
  };

  CompiledStep(const Strategy& strategy, StepFunction function, StepOptions options = {});

  // A positive `global_rows` says that a batch has so many rows, and holds only this host's.
  /// Traces, unless that is done.
  Variant& traced(const Element& batch, int64_t global_rows = 0);
  /// Traces and compiles, unless that is done. `steps` is the least that a run must be able to
  /// take.
  Variant& prepare(const Element& batch, int64_t global_rows = 0, int steps = 1);
  /// The most steps that a run on such batches can take without compiling. It may be 0.
  int compiled_steps(const Element& batch, int64_t global_rows) const;
  /// The batches must have one signature.
  Staged stage(std::span<const Element> batches, int64_t global_rows = 0);
  /// For one replica: `first`, and then batches like it from the rows picked for each of its
  /// arrays.
  Staged stage_picked(const Element& first, const std::vector<PickedRows>& later, int steps);
  Logs run(const Staged& staged, const std::function<void()>& meanwhile = {});

  bool keeps_dtypes() const { return options_.keep_dtypes; }
  /// Sets to zero every metric that the function updates.
  void reset_metrics() const;
  /// The variables that any of its traces assigns to.
  std::vector<Variable> changed_variables() const;
  /// The structure and types of some batches, whose traces together use all its variables.
  Config signatures() const;
  /// The variables of such traces, once each and in order of use. Traces as needed.
  std::vector<Variable> variables_for(const Config& signatures);

 private:
  Variant trace(const Element& batch, const std::vector<Type>& feed_types) const;
  DType feed_dtype(const Array& array) const;
  std::vector<Type> feed_types_of(const Element& batch, int64_t global_rows) const;
  void drop_oldest_program();
  void adopt_sharding(Sharding sharding) const;
  bool serves(const Variant& variant, const Element& structure,
              const std::vector<Type>& feed_types) const;
  Variant& find_or_trace(const Element& structure, const std::vector<Type>& feed_types);

  std::shared_ptr<Strategy::State> strategy_;
  StepFunction function_;
  StepOptions options_;
  bool takes_narrow_feeds_;
  std::list<Variant> variants_;
  int64_t uses_ = 0;
  /// Variables, and whether they were assigned.
  std::set<std::pair<const Variable::State*, bool>> known_state_;
};

}  // namespace lockstep
