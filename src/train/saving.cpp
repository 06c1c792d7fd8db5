#include "formats/keras_weights.h"
#include "formats/model_file.h"
#include "lockstep/files.h"
#include "nn/catalog.h"
#include "nn/layer_state.h"
#include "runtime/finite_checks.h"
#include "train/compile_config.h"
#include "train/model_state.h"

namespace lockstep {
namespace {

/// The weights that a stored optimizer has slots for. Keras keeps those of weights that were frozen
/// since it was compiled, and one that has not trained yet has only its first variables.
std::vector<Variable> weights_with_slots(const Optimizer& optimizer, const Model& model,
                                         size_t arrays) {
  if (arrays <= optimizer.variables({}).size()) return {};
  std::vector<Variable> trainable = model.trainable_variables();
  if (arrays <= optimizer.variables(trainable).size()) return trainable;
  std::vector<Variable> thawed;
  for (const Layer& layer : flatten_layers(model)) {
    for (const auto& weight : state_of(layer.definition()).weights) {
      if (weight.trainable) thawed.push_back(weight.variable);
    }
  }
  return arrays == optimizer.variables(thawed).size() ? thawed : trainable;
}

void restore_optimizer(const Optimizer& optimizer, const Model& model,
                       const std::vector<LazyArray>& stored) {
  const std::vector<Variable> variables =
      optimizer.variables(weights_with_slots(optimizer, model, stored.size()));
  require(stored.size() == variables.size(), "it holds {} arrays, but the optimizer has {}",
          stored.size(), variables.size());
  for (size_t i = 0; i < stored.size(); ++i) {
    require(stored[i].shape == variables[i].shape(), "array {} has shape {}, not {}", i,
            stored[i].shape, variables[i].shape());
  }
  for (size_t i = 0; i < stored.size(); ++i) load_variable(variables[i], stored[i].load);
}

void expect_finite_weights(const Model& model, const std::string& path) {
  for (const Variable& weight : model.weights()) {
    require(
        is_all_finite(weight.value()),
        "{} was not written: the weight \"{}\" holds NaN or inf. Turn stop_on_nan off to save it "
        "anyway",
        path, weight.name());
  }
}

}  // namespace

void Model::save(const std::string& path) const {
  require(built(), "cannot write {}: the model is not built; give it an Input, or train it first",
          path);
  if (!compile_options().strategy.is_chief()) return;
  if (compile_options().stop_on_nan) expect_finite_weights(*this, path);
  ModelFile file{*this, state_->compiled ? write_compile_config(*this) : Config()};
  warn_of_cpp_functions(*this, path);
  if (state_->compiled && compile_options().optimizer)
    file.optimizer_variables = optimizer().variables(trainable_variables());
  file.notes = notes();
  write_model_file(path, file);
}

void Model::save_weights(const std::string& path) const {
  if (!compile_options().strategy.is_chief()) return;
  if (compile_options().stop_on_nan) expect_finite_weights(*this, path);
  expect_no_stray_layers(*this);
  write_weights_file(path, *this);
}

void Model::load_weights(const std::string& path) const { read_weights_file(path, *this); }

Model load_model(const std::string& path, const Strategy& strategy) {
  const LeaveWeightsInFile never_used(state_of(strategy)->only_compiles);
  ModelFile file = read_model_file(path);
  Model model(file.network);
  model.set_notes(file.notes);
  model.compile({.strategy = strategy});
  state_of(model).compiled = false;
  if (file.compile_config.is_null()) return model;
  compile_as_described(model, file.compile_config, path);
  const std::optional<Optimizer>& optimizer = model.compile_options().optimizer;
  if (!optimizer || file.optimizer_state.empty()) return model;
  try {
    if (const auto& upgrade = file.upgrade_optimizer_state) {
      const std::vector<Array> upgraded = upgrade(load_all(file.optimizer_state));
      file.optimizer_state.assign(upgraded.begin(), upgraded.end());
    }
    restore_optimizer(*optimizer, model, file.optimizer_state);
  } catch (const Error& error) {
    warn(text("{}: its optimizer state is left out: {}", path, error.what()));
  }
  return model;
}

void check_saveable(const std::string& path) {
  check_model_path(path);
  check_writable(path);
}

}  // namespace lockstep
