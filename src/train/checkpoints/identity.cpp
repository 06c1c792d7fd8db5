#include "train/checkpoints/identity.h"

#include "core/fail.h"
#include "data/digest.h"
#include "data/source.h"
#include "io/crc32c.h"
#include "lockstep/checkpoint.h"
#include "nn/network.h"
#include "train/model_state.h"

namespace lockstep {
namespace {

/// Names are left out, since those that are made up depend on what the program built before.
Config without_names(const Config& config) {
  if (!config.is_object()) return config;
  Config rest = Config::object();
  for (const std::string& key : config.keys()) {
    if (key == "vocabulary" || key == "idf_weights") {
      rest.set(key, text("digest {:08x}", crc32c(config[key].dump())));
    } else if (key != "name" && key != "dtype" && key != "trainable") {
      rest.set(key, without_names(config[key]));
    }
  }
  return rest;
}

Config describe_layers(const Model& model) {
  Config layers = Config::object();
  std::vector<std::string> kinds;
  for (const Layer& layer : flatten_layers(model)) {
    // A sequential model may get its input layer only from the first batch.
    if (as_network(layer) != nullptr || layer.class_name() == "InputLayer") continue;
    kinds.push_back(layer.class_name());
    constexpr size_t kMostDetailed = 5000;
    if (kinds.size() > kMostDetailed) continue;
    layers.set(text("layer {} ({})", kinds.size(), kinds.back()),
               without_names(layer.definition().config()));
  }
  layers.set("layers", join(kinds, " "));
  return layers;
}

Config describe_optimizer(const std::optional<Optimizer>& optimizer) {
  if (!optimizer) return {};
  const Config description = optimizer->to_config();
  Config options = without_names(description["config"]);
  if (options["learning_rate"].is_number()) options.set("learning_rate", "a number");
  options.set("class", description["class_name"]);
  return options;
}

/// The chief cannot see the other hosts' own shares, so each sends a digest.
Config gather_digests(const Model& model, const std::string& own) {
  std::vector<std::string> digests;
  for (const auto& words : state_of(model).hosts()->gather({static_cast<int32_t>(crc32c(own))}))
    digests.push_back(text("{:08x}", static_cast<uint32_t>(words[0])));
  return text("{} shares with digests {}", digests.size(), join(digests));
}

Config describe_shares(const Model& model, const std::optional<Dataset>& data) {
  if (!data || !source_of(*data).is_per_host()) return {};
  Recipe recipe;
  source_of(*data).describe(recipe);
  for (const std::atomic<uint64_t>* key : recipe.drawn_keys)
    recipe.stages.push_back(std::to_string(key->load()));
  return gather_digests(model, join(recipe.stages));
}

/// Reads all the data now, also where it is not shared out: after a signal there would be no time.
Config describe_share_contents(const Model& model, const std::optional<Dataset>& data) {
  if (!data) return {};
  const std::string own = digest_of_contents(*data);
  return source_of(*data).is_per_host() ? gather_digests(model, own) : Config();
}

}  // namespace

RunIdentity::RunIdentity(const Model& model, const FitData& data, const FitOptions& options)
    : data_(data), model_(describe_layers(model)) {
  const CompileOptions& compiled = model.compile_options();
  Config losses = Config::object({{"count", count_of(compiled.loss)},
                                  {"weights", detail::encode(compiled.loss_weights.items())}});
  for (size_t i = 0; i < compiled.loss.size(); ++i)
    losses.set(text("loss {}", i + 1), without_names(compiled.loss[i].to_config()));
  Config class_weight = Config::list();
  for (const auto& [label, weight] : data.class_weight)
    class_weight.push_back(Config::list({label, weight}));
  settings_ =
      Config::object({{"optimizer", describe_optimizer(compiled.optimizer)},
                      {"losses", losses},
                      {"steps_per_epoch", detail::encode(options.steps_per_epoch)},
                      {"class_weight", class_weight},
                      {"validation", data.validation ? "on" : "off"},
                      {"data of each host", describe_shares(model, data.training)},
                      {"validation data of each host", describe_shares(model, data.validation)}});
  settings_.set("contents of each host's data", describe_share_contents(model, data.training));
  settings_.set("contents of each host's validation data",
                describe_share_contents(model, data.validation));
}

void RunIdentity::keep(Checkpoint& checkpoint) const {
  checkpoint.expect("the model", model_);
  checkpoint.expect("the settings", settings_);
  checkpoint.keep("the data", data_.training);
  if (data_.validation) checkpoint.keep("the validation data", *data_.validation);
}

}  // namespace lockstep
