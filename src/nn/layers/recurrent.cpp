#include "nn/layers/recurrent.h"

#include <map>

// RNN, which runs any cell, and the stack of cells.
namespace lockstep {
namespace {

/// The first of the carry is the output of a step.
ScanResult scan_steps(const CellFunction& cell, const Tensor& x, const TensorList& carry,
                      const Tensor& mask) {
  TensorList sequences = {moveaxis(x, 1, 0)};
  if (mask.defined()) sequences.push_back(expand_dims(moveaxis(mask, 1, 0), 2));
  const auto step = [&](const TensorList& before, const TensorList& items) {
    TensorList after = cell(items[0], before);
    for (size_t i = 0; mask.defined() && i < after.size(); ++i) {
      const Tensor valid = reshape(items[1], Shape(after[i].rank(), 1).with(0, x.dim(0)));
      after[i] = where(valid, after[i], before[i]);
    }
    return ScanResult{after, {after[0]}};
  };
  return scan(step, carry, sequences);
}

/// The shape of a cell's output for steps of this shape. It builds the cell.
Shape build_cell(const Layer& cell, const Shape& step) {
  const std::vector<int64_t> widths = cell.definition().state_size();
  std::vector<Shape> shapes = {step};
  for (const int64_t width : widths) shapes.push_back({step[0], width});
  cell.build(shapes);
  std::vector<Type> types;
  for (const Shape& shape : shapes) types.push_back({DType::Float32, shape});
  const std::vector<Type> outputs =
      infer_outputs(types, [&](const TensorList& inputs) { return cell(Tensors(inputs)); });
  require(outputs.size() == types.size(),
          "the cell \"{}\" must return its output and {} states, but returned {} tensors",
          cell.name(), widths.size(), outputs.size());
  return outputs[0].shape.with(0, step[0]);
}

Layer checked_cell(const std::optional<Layer>& cell) {
  if (!cell) fail("RNN needs the option \"cell\"");
  const std::vector<int64_t> widths = cell->definition().state_size();
  require(!widths.empty() && std::ranges::min(widths) > 0,
          "the {} \"{}\" is no cell: it has no state_size of positive widths", cell->class_name(),
          cell->name());
  require(!state_of(cell->definition()).activity_regularizer,
          "the cell \"{}\" cannot have an activity regularizer; give it to a layer", cell->name());
  return *cell;
}

/// `output` is the shape of one step's, with any batch size.
Unrolled unroll_cell(const Layer& cell, const Shape& output, const Tensor& x,
                     const TensorList& states, const Tensor& mask, bool training) {
  if (auto* const whole = dynamic_cast<Unrolling*>(&cell.definition()))
    return whole->unroll(x, states, mask, training);
  const auto step = [&](const Tensor& input, const TensorList& before) {
    const Tensors after =
        cell(Tensors(joined({{input}, sublist(before, 1)})), {.training = training});
    return after.map([&](const Tensor& y) { return cast(y, x.dtype()); }).items();
  };
  const ScanResult result =
      scan_steps(step, x, joined({{zeros(output.with(0, x.dim(0)), x.dtype())}, states}), mask);
  return {moveaxis(result.outputs[0], 0, 1), result.carry[0], sublist(result.carry, 1)};
}

class StackedCellsLayer : public BuiltIn, public Unrolling {
 public:
  explicit StackedCellsLayer(const StackedRNNCellsOptions& options)
      : BuiltIn("StackedRNNCells", options.name), cells_(options.cells) {
    require(!cells_.empty(), "StackedRNNCells needs at least one cell");
    std::map<std::string, int> counts;
    for (const Layer& cell : cells_) {
      const std::string folder = "cells/" + snake_case(cell.class_name());
      const int count = counts[folder]++;
      add_layer(count == 0 ? folder : text("{}_{}", folder, count), checked_cell(cell));
    }
    state_of(*this).input_names = {"inputs", "states"};
    state_of(*this).running_state = cells_[0].running_state();
  }

  Config config() const override { return Fields::write(StackedRNNCellsOptions{cells_}); }

  std::vector<int64_t> state_size() const override {
    std::vector<int64_t> widths;
    for (const Layer& cell : cells_) append(widths, cell.definition().state_size());
    return widths;
  }

  void build(const std::vector<Shape>& shapes) override {
    outputs_.clear();
    for (const Layer& cell : cells_)
      outputs_.push_back(build_cell(cell, outputs_.empty() ? shapes[0] : outputs_.back()));
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    return run_one_step(inputs, state_size().size(), options.training);
  }

  // No cell reads a later one, so each can run through all steps before the next starts.
  Unrolled unroll(const Tensor& x, const TensorList& states, const Tensor& mask,
                  bool training) override {
    Unrolled all{x, {}, {}};
    for (size_t i = 0; i < cells_.size(); ++i) {
      const TensorList own =
          sublist(states, count_of(all.states), count_of(cells_[i].definition().state_size()));
      const Unrolled next = unroll_cell(cells_[i], outputs_[i], all.sequence, own, mask, training);
      all = {next.sequence, next.last, joined({all.states, next.states})};
    }
    return all;
  }

 private:
  std::vector<Layer> cells_;
  std::vector<Shape> outputs_;
};

class RnnLayer : public OverSequences<RNNOptions> {
 public:
  explicit RnnLayer(const RNNOptions& options)
      : OverSequences("RNN", without_cell(options)),
        cell_(add_layer("cell", checked_cell(options.cell))) {
    state_of(*this).running_state = cell_.running_state();
  }

  Config config() const override {
    Config options = OverSequences::config();
    options.set("cell", cell_.to_config());
    return options;
  }

  void build(const std::vector<Shape>& shapes) override {
    const Shape& shape = shapes[0];
    require(shape.rank() >= 3, "expected input of shape (batch, time, ...), got {}", shape);
    output_ = build_cell(cell_, Shape{shape[0]} + shape.axes(2, shape.rank()));
    keep_states_if_stateful(shape);
  }

  Unrolled unroll(const Tensor& x, const TensorList& states, const Tensor& mask,
                  bool training) override {
    return unroll_cell(cell_, output_, x, states, mask, training);
  }

  // Keras takes a list of states for each cell of a stack.
  void describe_call(Config& positional, Config& keywords) const override {
    if (cell_.class_name() != "StackedRNNCells") return;
    if (positional.items().size() == 2) {
      keywords.set("initial_state", positional.at(1));
      positional = Config::list({positional.at(0)});
    }
    const Config flat = keywords["initial_state"];
    if (!flat.is_list()) return;
    Config nested = Config::list();
    auto next = flat.items().begin();
    for (const Layer& cell : cell_.layers()) {
      const int count = count_of(cell.definition().state_size());
      nested.push_back(count == 1 ? *next : Config::list({next, next + count}));
      next += count;
    }
    keywords.set("initial_state", nested);
  }

 private:
  /// Checking the options would describe the cell, which one of the user's need not allow.
  static RNNOptions without_cell(RNNOptions options) {
    options.cell.reset();
    return options;
  }

  std::vector<Shape> state_shapes(const Shape& sequences) const override {
    std::vector<Shape> shapes;
    for (const int64_t width : cell_.definition().state_size())
      shapes.push_back({sequences.dim(0), width});
    return shapes;
  }

  Layer cell_;
  Shape output_;
};

}  // namespace

Tensors Unrolling::run_one_step(const Tensors& inputs, size_t states, bool training) {
  require(inputs.size() == 1 + states, "expected one step and {} states, got {} inputs", states,
          inputs.size());
  const Unrolled results =
      unroll(expand_dims(inputs[0], 1), sublist(inputs.items(), 1), {}, training);
  return joined({{results.last}, results.states});
}

Unrolled scan_cell(const CellFunction& cell, const Tensor& x, const TensorList& states,
                   const Tensor& mask) {
  const ScanResult result = scan_steps(cell, x, states, mask);
  return {moveaxis(result.outputs[0], 0, 1), result.carry[0], result.carry};
}

void StackedRNNCellsOptions::fields(Fields& field) { field("cells", cells); }

StackedRNNCells::StackedRNNCells(const Options& options) : Layer(StackedCellsLayer(options)) {}

void RNNOptions::fields(Fields& field) {
  field("cell", cell);
  sequence_fields(field, *this);
}

RNN::RNN(const Options& options) : Layer(RnnLayer(options)) {}

}  // namespace lockstep
