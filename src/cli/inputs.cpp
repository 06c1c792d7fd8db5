#include <fmt/format.h>
#include <malloc.h>

#include <cmath>

#include "cli/arguments.h"

// The model that a command names.
namespace lockstep::cli {
namespace {

/// An option's value that the library refuses is a mistake in the command.
template <class Make>
auto from_option(const char* option, const Make& make) {
  try {
    return make();
  } catch (const Error& error) {
    throw UsageError(fmt::format("{}: {}", option, error.what()));
  }
}

/// XLA's CPU plugin allocates its working memory for every call, and fresh pages are slow. This is
/// here because the library leaves the allocator of its host program alone.
void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT32_MAX);
  mallopt(M_ARENA_MAX, 1);
#endif
}

/// A sequential model without an Input takes its shape from the data, but the readers must know
/// beforehand that it takes text.
void build_for_text(const Model& model) {
  if (model.built() || model.layers().empty()) return;
  const std::string first = model.layers()[0].class_name();
  if (first == "TextVectorization" || first == "StringLookup") model.build({Shape{kUnknown, 1}});
}

}  // namespace

Strategy open_strategy(const Arguments& arguments) {
  if (!Strategy::is_device_name(arguments.device)) {
    throw UsageError(fmt::format(
        "--device: expected cpu, reference, tpu, cuda, xla-cpu or pjrt:PATH, got \"{}\"",
        arguments.device));
  }
  if (arguments.device == "xla-cpu") keep_freed_memory();
  const std::string& topology = arguments.strategy.topology;
  if (topology.empty()) return Strategy::on(arguments.device, arguments.strategy);
  return from_option("--topology", [&] {
    return arguments.device == "cpu" ? Strategy::for_topology(topology, arguments.strategy)
                                     : Strategy::on(arguments.device, arguments.strategy);
  });
}

Model open_model(const Arguments& arguments) {
  set_random_seed(arguments.seed);
  Model model = load_model(arguments.model, open_strategy(arguments));
  build_for_text(model);
  if (!arguments.dtype_policy.empty())
    from_option("--dtype-policy", [&] { model.set_dtype_policy(arguments.dtype_policy); });
  model.set_remat(arguments.remat);

  CompileOptions options = model.compile_options();
  options.steps_per_execution = arguments.steps_per_execution;
  options.stop_on_nan = !arguments.no_nan_check;
  if (!arguments.optimizer.empty())
    options.optimizer = from_option("--optimizer", [&] { return Optimizer(arguments.optimizer); });
  if ((arguments.learning_rate || arguments.warmup_steps > 0) && options.optimizer) {
    options.optimizer = from_option("--learning-rate", [&] {
      // In place if it can be, since a new optimizer copies the state.
      if (arguments.warmup_steps == 0 &&
          options.optimizer->to_config()["config"]["learning_rate"].is_number()) {
        options.optimizer->set_learning_rate(*arguments.learning_rate);
        return *options.optimizer;
      }
      return options.optimizer->with_learning_rate(
          arguments.learning_rate.value_or(options.optimizer->learning_rate()),
          arguments.warmup_steps);
    });
  }
  if (!arguments.loss.empty())
    options.loss = from_option("--loss", [&] { return Loss(arguments.loss); });
  if (!arguments.metrics.empty()) {
    options.metrics = from_option("--metrics", [&] {
      return std::vector<Metric>(arguments.metrics.begin(), arguments.metrics.end());
    });
    options.weighted_metrics = {};
  }
  model.compile(options);
  check_profile(arguments, model);
  return model;
}

void expect_loss(const Model& model, const Arguments& arguments) {
  if (model.compile_options().loss.empty())
    throw Error(
        fmt::format("{} has no loss that can be used; compile it before saving, or give --loss",
                    arguments.model));
}

}  // namespace lockstep::cli
