#pragma once

#include <array>
#include <atomic>

#include "core/internals.h"
#include "io/background_writer.h"
#include "runtime/host_exchange.h"
#include "train/objective.h"

namespace lockstep {

enum class Phase : std::uint8_t { Train, Test, Predict };

struct Model::State {
  CompileOptions options;
  bool compiled = false;
  Config notes;
  std::optional<Objective> objective{options};
  std::atomic<bool> stop_requested = false;
  /// The optimizer of the model's file, if it cannot be run and none has replaced it.
  struct Unrunnable {
    Config description;
    std::string reason;
  } unrunnable_optimizer;

  /// The step of a phase. It is traced again if layers were frozen, thawed or added since.
  std::shared_ptr<CompiledStep> step_of(Model& model, Phase phase);

  /// A step of its own, which nothing keeps, for any strategy.
  std::shared_ptr<CompiledStep> new_step(Model& model, Phase phase, const Strategy& strategy);

  const std::shared_ptr<HostExchange>& hosts();
  /// Whether any host has asked to stop. All of them must ask at the same point.
  bool is_stopped();

  std::shared_ptr<HostExchange> exchange;
  std::array<std::shared_ptr<CompiledStep>, 3> steps;
  std::string traced_structure;
  /// The learning rate at the start and at the end of the last `fit` that had checkpoints. With
  /// them the next can tell a rate that the user chose from one that a callback left.
  std::pair<std::optional<double>, std::optional<double>> rates_of_last_fit;
  /// For the files that callbacks replace after each epoch. `fit` waits for it before it ends.
  BackgroundWriter log_writer;
  /// The handle whose virtual functions a trace calls.
  Model* caller = nullptr;
};

/// Builds a sequential model that has no Input.
void build_for_data(const Model& model, const Data& data);
/// One batch, as the model's step takes it.
Element to_batch(const Model& model, Element batch);
/// The batches of `data`, as the model's step takes them. Arrays are shuffled on request.
Dataset to_batches(const Model& model, const Data& data, std::optional<int64_t> batch_size,
                   bool shuffle);

}  // namespace lockstep
