#include "backend/cpu/kernels/lstm.h"
#include "backend/cpu/simd/layer_ops.h"
#include "backend/cpu/simd/panel.h"
#include "ops/lstm.h"

// Rows of the batch are independent, so a task takes some through all time steps with no barrier.
namespace lockstep::cpu {
namespace {

/// h and c.
using StateValues = std::array<ValueId, 2>;

/// The product of a block of rows with the recurrent kernel, or with its transpose.
class Recurrence {
 public:
  Recurrence(const Shape& gates, bool backward, int threads)
      : batch(gates[0]),
        time(gates[1]),
        units(gates[2] / 4),
        backward_(backward),
        depth_(backward ? 4 * units : units),
        columns_(backward ? units : 4 * units) {
    const bool shared = gates.elements() * units >= kProductsWorthSharing;
    const int64_t tasks = round_up(ceil_div(batch, 2 * kPanelRowMultiple), shared ? threads : 1);
    block_ = ceil_div(batch, tasks);
    state_rows_ = evenly_spaced(block_, state_step());
    gate_rows_ = evenly_spaced(block_, backward ? time * 4 * units : z_step());
    is_large_ = gates.elements() > 4 * kElementsPerTask;
  }

  int64_t packed_size() const { return ceil_div(columns_, ops_.width) * panel_size(); }

  int64_t thread_scratch() const { return block_ * (2 * state_step() + z_step()) + ops_.lanes; }

  std::vector<Loop> loops() const {
    // The gates take about so many ops for each unit. Each step reads the weights from the cache.
    constexpr int64_t kGateOps = 80;
    const double row = product_time(depth_ * columns_) + arithmetic_time(kGateOps * units) +
                       memory_time(10 * units);
    const auto steps = static_cast<double>(time);
    return {Loop::over(packed_size(), ceil_div(columns_, ops_.width), memory_time(2))
                .shared_if(packed_size() > 2 * kElementsPerTask),
            Loop::over(batch, ceil_div(batch, block_), steps * row,
                       steps * arithmetic_time(packed_size()))};
  }

  /// Packs the weights. Then, for each block of rows, calls `action(state, first row)` to take h
  /// and c from the values `start` to the values `end`.
  template <class Action>
  void for_each_block(const Frame& frame, const float* weights, StateValues start, StateValues end,
                      const Action& action) const {
    frame.pool.run(ceil_div(columns_, ops_.width), packed_size() > 2 * kElementsPerTask,
                   [&](int64_t panel, float* /*scratch*/) {
                     ops_.pack_one_of(panel, weights, 4 * units, backward_, depth_, columns_,
                                      frame.scratch);
                   });
    frame.pool.run(ceil_div(batch, block_), [&](int64_t task, float* scratch) {
      const int64_t first = task * block_;
      const int64_t rows = std::min(block_, batch - first);
      const std::array states = {scratch, scratch + block_ * state_step()};
      for (int i = 0; i < 2; ++i)
        ops_.pack(frame.at(start[i]) + first * units, units, false, rows, units, states[i],
                  state_step());
      action(LstmRows{rows, units, time, nullptr, state_step(), states[0], states[1], z_step(),
                      scratch + 2 * block_ * state_step()},
             first);
      for (int i = 0; i < 2; ++i) {
        for (int64_t row = 0; row < rows; ++row)
          std::copy_n(states[i] + row * state_step(), units,
                      frame.at(end[i]) + (first + row) * units);
      }
    });
  }

  /// One time step of a sequence, in the first row of a block.
  struct Step {
    const float* first;
    int64_t width;
  };

  /// output = addend + input * weights. Rows of a sequence lie too far apart for the processor to
  /// fetch ahead, so this fetches those that the next gate kernel needs.
  void multiply(const Frame& frame, int64_t rows, const float* input, const float* addend,
                float* output, std::initializer_list<Step> needed) const {
    Lookahead ahead(kCacheLine);
    for (const Step& step : needed) {
      if (is_large_ && step.first != nullptr)
        ahead.add(step.first, step.width, rows, time * step.width);
    }
    const Segment segment{0, 0, depth_};
    Panel panel{.a = input,
                .a_rows = (backward_ ? gate_rows_ : state_rows_).data(),
                .b = frame.scratch,
                .b_step = ops_.packed_step(columns_),
                .segments = {&segment, 1},
                .c_rows = (backward_ ? state_rows_ : gate_rows_).data(),
                .rows = rows,
                .ahead = is_large_ ? &ahead : nullptr};
    for (int64_t column = 0; column < columns_; column += ops_.width, panel.b += panel_size()) {
      panel.columns = std::min(
          ops_.width, (backward_ ? state_step() : round_up(columns_, ops_.lanes)) - column);
      panel.addend = addend != nullptr ? addend + column : nullptr;
      panel.c = output + column;
      ops_.multiply(panel);
    }
  }

  const int64_t batch, time, units;

 private:
  int64_t state_step() const { return round_up(units, ops_.lanes); }
  // An extra vector keeps the rows out of each other's cache sets.
  int64_t z_step() const {
    return round_up(4 * units, ops_.lanes) + (units > ops_.lanes ? ops_.lanes : 0);
  }
  int64_t panel_size() const { return depth_ * ops_.packed_step(columns_); }

  const PanelOps& ops_ = panel_ops();
  bool backward_, is_large_;
  int64_t depth_, columns_, block_;
  std::vector<int64_t> state_rows_;
  std::vector<int64_t> gate_rows_;
};

Kernel plan_wide_forward(const Graph& graph, const Node& node, int threads) {
  using In = LstmInput;
  using Out = LstmOutput;
  const Recurrence loop(graph.shape(node.inputs[In::kProjected]), false, threads);
  Kernel kernel = kernel_for(node);
  kernel.shared_scratch = loop.packed_size();
  kernel.thread_scratch = loop.thread_scratch();
  kernel.loops = loop.loops();
  kernel.may_overwrite = {{node.outputs[Out::kGates], node.inputs[In::kProjected]}};
  kernel.run = [loop, in = node.inputs, out = node.outputs,
                keeps_sequence = is_read(graph, node.outputs[Out::kSequence]),
                &ops = layer_ops()](const Frame& frame) {
    const int64_t units = loop.units;
    loop.for_each_block(
        frame, frame.at(in[In::kRecurrent]), {in[In::kFirstH], in[In::kFirstC]},
        {out[Out::kLastH], out[Out::kLastC]}, [&](LstmRows step, int64_t first) {
          for (int64_t t = first * loop.time; t < (first + 1) * loop.time; ++t) {
            if (in.size() > In::kMask) step.mask = frame.at<std::uint8_t>(in[In::kMask]) + t;
            const float* const projected = frame.at(in[In::kProjected]) + t * 4 * units;
            float* const sequence =
                keeps_sequence ? frame.at(out[Out::kSequence]) + t * units : nullptr;
            float* const h_before = frame.at(out[Out::kHBefore]) + t * units;
            float* const c_before = frame.at(out[Out::kCBefore]) + t * units;
            loop.multiply(
                frame, step.rows, step.h, nullptr, step.z,
                {{projected, 4 * units}, {sequence, units}, {h_before, units}, {c_before, units}});
            ops.lstm_step(step, projected, frame.at(out[Out::kGates]) + t * 4 * units, sequence,
                          h_before, c_before);
          }
        });
  };
  return kernel;
}

Kernel plan_wide_backward(const Graph& graph, const Node& node, int threads) {
  using In = LstmGradInput;
  using Out = LstmGradOutput;
  const Recurrence loop(graph.shape(node.inputs[In::kGates]), true, threads);
  const In optional(graph.types(node.inputs));
  Kernel kernel = kernel_for(node);
  kernel.shared_scratch = loop.packed_size();
  kernel.thread_scratch = loop.thread_scratch();
  kernel.loops = loop.loops();
  kernel.may_overwrite = {{node.outputs[Out::kProjected], node.inputs[In::kGates]}};
  kernel.run = [loop, optional, in = node.inputs, out = node.outputs,
                &ops = layer_ops()](const Frame& frame) {
    const int64_t units = loop.units;
    loop.for_each_block(
        frame, frame.at(in[In::kRecurrent]), {in[In::kLastH], in[In::kLastC]},
        {out[Out::kFirstH], out[Out::kFirstC]}, [&](LstmRows step, int64_t first) {
          for (int64_t t = (first + 1) * loop.time - 1; t >= first * loop.time; --t) {
            if (optional.mask >= 0) step.mask = frame.at<std::uint8_t>(in[optional.mask]) + t;
            float* const dz = frame.at(out[Out::kProjected]) + t * 4 * units;
            const auto at = [&](int input, int64_t time, int64_t width) {
              return input >= 0 && time >= 0 ? frame.at(in[input]) + time * width : nullptr;
            };
            ops.lstm_step_back(step, at(In::kGates, t, 4 * units), at(In::kCBefore, t, units),
                               at(optional.sequence, t, units), dz);
            loop.multiply(frame, step.rows, dz, step.h, step.h,
                          {{at(In::kGates, t - 1, 4 * units), 4 * units},
                           {at(In::kCBefore, t - 1, units), units},
                           {at(optional.sequence, t - 1, units), units}});
          }
        });
  };
  return kernel;
}

}  // namespace

Kernel plan_wide_lstm(const Graph& graph, const Node& node, const Planning& planning) {
  return (node.op == Op::Lstm ? plan_wide_forward : plan_wide_backward)(graph, node,
                                                                        planning.threads);
}

}  // namespace lockstep::cpu
