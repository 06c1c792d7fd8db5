#pragma once

#include "graph/op_rules.h"

// The ops that only the CPU has, for when it cuts the batch into slices that fit a cache.
namespace lockstep::cpu {

/// A body that runs on slice after slice of the batch.
///
/// Operands: values that are cut along their first axis, then fixed ones. Outputs: sums over the
/// slices, then values that are put together from them. The body's parameters: one for each output,
/// which its result replaces; the slice's first row; then the operands.
struct SlicedSpec {
  std::shared_ptr<const Graph> body;
  /// For a last slice with fewer rows.
  std::shared_ptr<const Graph> last_body;
  int sums = 0;
  int sliced_inputs = 0;
  int64_t rows = 0;
  int64_t slice_rows = 0;
  /// The first slice of each run, then their number. A run is summed in order, and then the runs
  /// are.
  std::vector<int64_t> run_starts{};
};

struct Sliced : PrivateOp {
  explicit Sliced(SlicedSpec given) : spec(std::move(given)) {}

  std::string_view name() const override { return "slices"; }
  std::string describe() const override {
    return text("{} rows in slices of {}, {} runs, {} sums", spec.rows, spec.slice_rows,
                spec.run_starts.size() - 1, spec.sums);
  }
  Types infer(const Types& /*inputs*/) const override {
    Types outputs = spec.body->types(spec.body->results);
    for (int i = spec.sums; i < count_of(outputs); ++i)
      outputs[i].shape[0] = outputs[i].shape[0] / spec.slice_rows * spec.rows;
    return outputs;
  }
  AxisRule axes(const Signature& /*signature*/) const override { return {}; }
  const Graph* shown() const override { return spec.body.get(); }

  SlicedSpec spec;
};

/// For each row, the mean over the axes, axis 0 included, of the slice that it is in. What reads it
/// gives the same for any slices, so the batch may be cut anywhere.
struct SliceMean : PrivateOp {
  explicit SliceMean(Axes given) : reduced(std::move(given)) {}

  std::string_view name() const override { return "slice_mean"; }
  std::string describe() const override { return lockstep::describe(reduced); }
  Types infer(const Types& inputs) const override {
    Type mean = infer_types(Op::ReduceSum, inputs, reduced).front();
    mean.shape[0] = inputs[0].shape[0];
    return {mean};
  }
  AxisRule axes(const Signature& /*signature*/) const override { return {SharedAxis{{0}, {0}}}; }

  Axes reduced;
};

template <class Own, class Argument>
Attributes private_op(Argument argument) {
  return std::shared_ptr<const PrivateOp>(std::make_shared<Own>(std::move(argument)));
}

}  // namespace lockstep::cpu
