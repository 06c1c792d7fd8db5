#include "train/explain.h"

#include <cmath>

#include "backend/pjrt/cudnn_attention.h"
#include "backend/pjrt/stablehlo.h"
#include "data/source.h"
#include "graph/cost.h"
#include "graph/passes/passes.h"
#include "nn/catalog.h"
#include "nn/host_stage.h"
#include "train/explain_fit.h"
#include "train/explain_memory.h"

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

/// One row of zeros in the shapes that the model takes, with targets if it has a loss.
Element sample_row(const Model& model, int64_t batch_size, int64_t unknown_size) {
  require(!model.inputs().empty(), "explain needs a built sequential or functional model");
  require(unknown_size > 0, "unknown_size must be positive, got {}", unknown_size);
  const auto row_of = [&](Shape shape, DType dtype) {
    std::replace(shape.begin(), shape.end(), kUnknown, unknown_size);
    return Array::zeros(shape.empty() ? shape : shape.with(0, 1), dtype);
  };
  Element row;
  for (const Symbol& input : model.inputs()) row.x.add(row_of(input.shape(), input.dtype()));
  row.x = HostStage(model)(row.x, [&](const Layer& layer, const Array& tokens) {
    return row_of(as_encoder(layer)->shape_of_codes(tokens.shape()), DType::Int32);
  });
  if (model.compile_options().loss.empty()) return row;
  std::vector<Type> inputs;
  for (const Array& input : row.x)
    inputs.push_back({input.dtype(), input.shape().with(0, batch_size)});
  const auto call = [&](const TensorList& x) {
    auto next = x.begin();
    return model(row.x.map([&](const Array& /*input*/) { return *next++; }));
  };
  for (const Type& output : infer_outputs(inputs, call)) {
    row.y.add(takes_class_numbers(model, row.y.size())
                  ? row_of(output.shape.axes(0, -1), DType::Int32)
                  : row_of(output.shape, DType::Float32));
  }
  return row;
}

struct Traffic {
  int64_t count = 0;
  /// Of the whole values, not of a replica's parts.
  int64_t bytes = 0;

  void add(int64_t times, const Types& types) {
    count += times;
    for (const Type& type : types) bytes += times * byte_size(type);
  }
};

/// Totals over one step, with loops counted for each time round.
struct Work {
  Traffic all_reduces;
  Traffic all_gathers;
  Traffic reduce_scatters;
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
        all_reduces.add(times, graph.types(node.inputs));
      } else if (node.op == Op::AllGather) {
        all_gathers.add(times, graph.types(node.outputs));
      } else if (node.op == Op::ReduceScatter) {
        reduce_scatters.add(times, graph.types(node.inputs));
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

std::string counted(int64_t count, std::string_view noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// In a ring a replica passes on all parts but one, and for an all-reduce it does so twice.
std::string describe_traffic(const Work& work, int replicas) {
  std::string line =
      text("Collectives: {} a step, of {} in all", counted(work.all_reduces.count, "all-reduce"),
           format_large_bytes(work.all_reduces.bytes));
  for (const auto& [traffic, noun] : {std::pair(work.all_gathers, "all-gather"),
                                      std::pair(work.reduce_scatters, "reduce-scatter")}) {
    if (traffic.count > 0)
      line += text("; {}, of {}", counted(traffic.count, noun), format_large_bytes(traffic.bytes));
  }
  if (replicas == 1) return line + '\n';
  const int64_t passed =
      2 * work.all_reduces.bytes + work.all_gathers.bytes + work.reduce_scatters.bytes;
  return line + text("\nTraffic: each replica sends {} a step, if they form a ring\n",
                     format_large_bytes(passed - passed / replicas));
}

std::string describe_step(const Model& model, const Strategy& strategy,
                          const CompiledStep::Variant& variant, Phase phase, int64_t batch_size) {
  const Program& program = variant.traced.program;
  const int replicas = strategy.replicas();
  const int64_t per_replica = ceil_div(batch_size, replicas);
  std::string report =
      text("Device: {}, {}{}\n", strategy.device(), counted(replicas, "replica"),
           state_of(strategy)->only_compiles ? "" : " on " + counted(strategy.hosts(), "host"));
  report += text("Batch: {} global, {} per replica, {} rows of padding\n", batch_size, per_replica,
                 per_replica * replicas - batch_size);
  report +=
      text("On the device: {}; {} ops and {:.3g} GFLOP a replica each step, up to {} a call\n",
           phase == Phase::Train ? "forward pass, loss, gradients, optimizer update, metrics"
                                 : "forward pass (the model has no loss)",
           program_size(program.graph), count_flops(program.graph) / 1e9,
           counted(program.most_steps, "step"));
  report += "On the host: reading, shuffling and batching data; ";
  const HostStage stage(model);
  for (const HostStage::Reading& reading : stage.readings())
    report += text("the layer \"{}\"; ", reading.layer.name());
  report += "callbacks; saving\n";
  if (replicas == 1) return report;
  return report + text("Sharding: {}, {}\n", variant.sharding,
                       state_of(strategy)->chooses_sharding ? "chosen by the engine" : "as asked");
}

std::string describe_replica(Device& device, const CompiledStep::Variant& variant) {
  const Program& program = variant.traced.program;
  std::array<int64_t, 2> bytes{};
  for (int i = 0; i < count_of(program.graph.parameters); ++i) {
    bytes[i < program.state_count ? 0 : 1] +=
        byte_size(program.graph.type(program.graph.parameters[i]));
  }
  return text("Memory of a replica: {} of variables, {} for each batch, {} of working memory\n",
              format_bytes(bytes[0]), format_bytes(bytes[1]),
              format_bytes(variant.executable->scratch_bytes())) +
         describe_working_memory(device, program, *variant.executable) +
         describe_threads(device.parallelism(program));
}

std::string describe_padding(const Work& work) {
  const double lost = work.products > 0 ? 1 - work.products / work.padded_products : 0;
  return text("TPU padding: about {:.1f}% of the matrix work, estimated for tiles of 8 x 128\n",
              100 * lost);
}

pjrt::Platform platform_of(const Strategy& strategy) {
  if (strategy.device().starts_with("cuda")) return pjrt::Platform::Cuda;
  return strategy.device().starts_with("tpu") ? pjrt::Platform::Tpu : pjrt::Platform::Cpu;
}

std::string emit_program(const Strategy& strategy, const Program& program,
                         const std::string& kind) {
  if (kind == "graph") return to_string(program.graph);
  if (kind == "stablehlo") {
    const pjrt::Platform platform = platform_of(strategy);
    const std::optional<Program> fused =
        platform == pjrt::Platform::Cuda ? pjrt::with_cudnn_attention(program) : std::nullopt;
    return pjrt::to_stablehlo(fused ? *fused : program, strategy.replicas(), platform);
  }
  const std::optional<Parallelism> found = state_of(strategy)->device->parallelism(program);
  if (!found) fail("only the device cpu lists its kernels, not {}", strategy.device());
  return found->kernels;
}

/// The model's own, or one for the options' topology with as much of it as applies there.
Strategy strategy_to_explain(const Strategy& own, const ExplainOptions& options) {
  const StrategyOptions& given = state_of(own)->options;
  const std::string& topology = options.topology.empty() ? given.topology : options.topology;
  if (!topology.empty()) {
    return Strategy::for_topology(topology,
                                  {.shard = options.shard.empty() ? given.shard : options.shard,
                                   .matmul_precision = given.matmul_precision});
  }
  require(options.shard.empty(), "shard is for a topology; for a device, set it on the strategy");
  require(!options.estimate, "an estimate is for a topology, such as v5e:4x4 or h100:8");
  return own;
}

}  // namespace

std::string explain_phase(Model& model, Phase phase, const ExplainOptions& options) {
  constexpr int64_t kDefaultBatchSize = 32;
  require(contains(std::array{"", "graph", "stablehlo", "kernels"}, options.emit),
          "emit must be graph, stablehlo or kernels, got \"{}\"", options.emit);
  const int64_t batch_size =
      options.batch_size.value_or(options.batch ? count_rows(*options.batch) : kDefaultBatchSize);
  require(batch_size > 0, "the batch size must be positive, got {}", batch_size);
  const Strategy strategy = strategy_to_explain(model.compile_options().strategy, options);
  const Element sample = options.batch ? to_batch(model, *options.batch)
                                       : sample_row(model, batch_size, options.unknown_size);
  Device& device = *state_of(strategy)->device;
  auto* const absent = dynamic_cast<pjrt::TopologyDevice*>(&device);
  const std::shared_ptr<CompiledStep> step = absent != nullptr
                                                 ? state_of(model).new_step(model, phase, strategy)
                                                 : state_of(model).step_of(model, phase);
  const CompiledStep::Variant& variant = absent != nullptr || !options.emit.empty()
                                             ? step->traced(sample, batch_size)
                                             : step->prepare(sample, batch_size);
  if (!options.emit.empty()) return emit_program(strategy, variant.traced.program, options.emit);

  Work work;
  work.add(decompose_all(variant.traced.program.graph), 1);
  const std::string report = describe_step(model, strategy, variant, phase, batch_size) +
                             describe_traffic(work, strategy.replicas());
  if (absent == nullptr) return report + describe_replica(device, variant) + describe_padding(work);
  const auto trace = [&](int64_t rows, Sharding sharding) -> CompiledStep::Variant {
    const Strategy fixed = strategy_to_explain(strategy, {.shard = to_string(sharding)});
    return std::move(state_of(model).new_step(model, phase, fixed)->traced(sample, rows));
  };
  return report + (absent->topology().chip->gpu ? "" : describe_padding(work)) +
         describe_fit(*absent,
                      {trace, batch_size, state_of(strategy)->chooses_sharding, options.estimate},
                      variant);
}

std::string Model::explain(const ExplainOptions& options) {
  const bool trains = options.batch || !compile_options().loss.empty();
  return explain_phase(*this, trains ? Phase::Train : Phase::Predict, options);
}

}  // namespace lockstep
