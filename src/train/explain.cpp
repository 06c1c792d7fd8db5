#include <cmath>

#include "backend/pjrt/stablehlo.h"
#include "data/source.h"
#include "graph/cost.h"
#include "graph/passes/passes.h"
#include "nn/catalog.h"
#include "nn/host_stage.h"
#include "train/explain_memory.h"
#include "train/model_state.h"

namespace lockstep {
namespace {

bool takes_class_numbers(const Model& model, size_t output) {
  const Losses& losses = model.compile_options().loss;
  const std::string name = model.output_names()[output];
  if (!losses.names().empty() && !contains(losses.names(), name)) return false;
  const Loss& loss =
      losses.names().empty() ? losses[std::min(output, losses.size() - 1)] : losses.at(name);
  return loss && snake_case(described_name(loss.to_config())).starts_with("sparse");
}

/// Zeros in the shapes that the model takes, with targets if it has a loss.
Element sample_batch(const Model& model, const ExplainOptions& options) {
  require(!model.inputs().empty(), "explain needs a built sequential or functional model");
  require(options.batch_size > 0, "the batch size must be positive, got {}", options.batch_size);
  Element batch;
  for (const Symbol& input : model.inputs()) {
    Shape shape = input.shape().with(0, options.batch_size);
    std::replace(shape.begin(), shape.end(), kUnknown, options.unknown_size);
    batch.x.add(Array::zeros(shape, input.dtype()));
  }
  batch.x = HostStage(model)(batch.x, [&](const Layer& layer, const Array& tokens) {
    Shape shape = as_encoder(layer)->shape_of_codes(tokens.shape());
    std::replace(shape.begin(), shape.end(), kUnknown, options.unknown_size);
    return Array::zeros(shape, DType::Int32);
  });
  if (model.compile_options().loss.empty()) return batch;
  std::vector<Type> inputs;
  for (const Array& input : batch.x) inputs.push_back({input.dtype(), input.shape()});
  const auto call = [&](const TensorList& x) {
    auto next = x.begin();
    return model(batch.x.map([&](const Array& /*input*/) { return *next++; }));
  };
  for (const Type& output : infer_outputs(inputs, call)) {
    batch.y.add(takes_class_numbers(model, batch.y.size())
                    ? Array::zeros(output.shape.axes(0, -1), DType::Int32)
                    : Array::zeros(output.shape));
  }
  return batch;
}

/// Totals over one step, with loops counted for each time round.
struct Work {
  int64_t collectives = 0;
  int64_t collective_bytes = 0;
  double products = 0;
  double padded_products = 0;

  void add_product(int64_t times, int64_t rows, int64_t depth, int64_t columns) {
    products += static_cast<double>(times * rows) * static_cast<double>(depth * columns);
    padded_products += static_cast<double>(times * round_up(rows, 8)) *
                       static_cast<double>(round_up(depth, 128) * round_up(columns, 128));
  }

  void add(const Graph& graph, int64_t times) {
    for (const Node& node : graph.nodes()) {
      const Shape& result = graph.shape(node.output());
      if (const BodySpec* spec = node.bodies()) {
        for (const auto& body : spec->bodies) add(*body, times * runs_of(*spec));
      } else if (node.op == Op::AllReduce) {
        collectives += times;
        for (const Type& type : graph.types(node.inputs))
          collective_bytes += times * byte_size(type);
      } else if (node.op == Op::MatMul) {
        const int64_t depth =
            graph.shape(node.inputs[0]).dim(node.get<MatMulSpec>().transpose_a ? -2 : -1);
        add_product(times * result.axes(0, -2).elements(), result.dim(-2), depth, result.dim(-1));
      } else if (node.op == Op::Conv || node.op == Op::ConvInputGrad) {
        const Shape& kernel = graph.shape(node.inputs[1]);
        add_product(times, result.axes(0, 3).elements(), kernel.elements() / result[3], result[3]);
      } else if (node.op == Op::ConvKernelGrad) {
        add_product(times, result.axes(0, 3).elements(),
                    graph.shape(node.inputs[1]).axes(0, 3).elements(), result[3]);
      }
    }
  }
};

std::string describe_threads(const std::optional<Parallelism>& found) {
  if (!found) return "";
  const double ratio = found->path_seconds > 0 ? found->work_seconds / found->path_seconds : 1;
  return text(
      "Threads: the plan's work over its longest path is {:.1f}, which keeps {} thread{} {:.0f}% "
      "busy. That is a figure on paper, not a timing\n",
      ratio, found->threads, found->threads == 1 ? "" : "s",
      std::floor(100 * ratio / found->threads));
}

std::string describe_plan(const Model& model, const CompiledStep::Variant& variant, Phase phase,
                          int64_t batch_size) {
  const Strategy& strategy = model.compile_options().strategy;
  const Program& program = variant.traced.program;
  const Graph& graph = program.graph;
  std::array<int64_t, 2> bytes{};
  for (int i = 0; i < count_of(graph.parameters); ++i)
    bytes[i < program.state_count ? 0 : 1] += byte_size(graph.type(graph.parameters[i]));
  Work work;
  work.add(decompose_all(graph), 1);
  const int64_t per_replica = ceil_div(batch_size, strategy.replicas());

  std::string report =
      text("Device: {}, {} replica{} on {} host{}\n", strategy.device(), strategy.replicas(),
           strategy.replicas() == 1 ? "" : "s", strategy.hosts(), strategy.hosts() == 1 ? "" : "s");
  report += text("Batch: {} global, {} per replica, {} rows of padding\n", batch_size, per_replica,
                 per_replica * strategy.replicas() - batch_size);
  report += text(
      "On the device: {}; {} ops and {:.3g} GFLOP a replica each step, up to {} steps a call\n",
      phase == Phase::Train ? "forward pass, loss, gradients, optimizer update, metrics"
                            : "forward pass (the model has no loss)",
      program_size(graph), count_flops(graph) / 1e9, program.most_steps);
  report += "On the host: reading, shuffling and batching data; ";
  const HostStage stage(model);
  for (const HostStage::Reading& reading : stage.readings())
    report += text("the layer \"{}\"; ", reading.layer.name());
  report += "callbacks; saving\n";
  report += text("Collectives: {} all-reduce{} a step, of {} in all\n", work.collectives,
                 work.collectives == 1 ? "" : "s", format_bytes(work.collective_bytes));
  report += text("Memory of a replica: {} of variables, {} for each batch, {} of working memory\n",
                 format_bytes(bytes[0]), format_bytes(bytes[1]),
                 format_bytes(variant.executable->scratch_bytes()));
  report += describe_working_memory(*strategy.state()->device, program, *variant.executable);
  report += describe_threads(strategy.state()->device->parallelism(program));
  const double lost = work.products > 0 ? 1 - work.products / work.padded_products : 0;
  return report +
         text("TPU padding: about {:.1f}% of the matrix work, estimated for tiles of 8 x 128\n",
              100 * lost);
}

}  // namespace

std::string Model::explain(const ExplainOptions& options) {
  require(contains(std::array{"", "graph", "stablehlo", "kernels"}, options.emit),
          "emit must be graph, stablehlo or kernels, got \"{}\"", options.emit);
  const Element batch =
      options.batch ? to_batch(*this, *options.batch) : sample_batch(*this, options);
  const Phase phase = options.batch || !batch.y.empty() ? Phase::Train : Phase::Predict;
  const CompiledStep::Variant& variant = state_->step_of(*this, phase)->prepare(batch);
  if (options.emit == "graph") return to_string(variant.traced.program.graph);
  if (options.emit == "stablehlo")
    return pjrt::to_stablehlo(variant.traced.program, compile_options().strategy.replicas());
  if (options.emit == "kernels") {
    const Strategy& strategy = compile_options().strategy;
    const std::optional<Parallelism> found =
        strategy.state()->device->parallelism(variant.traced.program);
    if (!found) fail("only the device cpu lists its kernels, not {}", strategy.device());
    return found->kernels;
  }
  return describe_plan(*this, variant, phase, count_rows(batch));
}

}  // namespace lockstep
