#include <map>

#include "formats/config_edits.h"
#include "formats/keras_masks.h"
#include "formats/legacy/upgrade.h"
#include "nn/catalog.h"
#include "nn/layers/operations.h"
#include "nn/network_run.h"

// Keras 2 wrote a call as its first argument, in which each tensor is [layer, call, output], with
// the keyword arguments as a fourth item.
namespace lockstep {
namespace {

/// In place of a layer: the third item is the argument itself.
constexpr const char* kConstantMarker = "_CONSTANT_VALUE";

bool is_reference(const Config& config) {
  return config.is_list() && config.items().size() >= 3 && config.at(0).is_text() &&
         config.at(1).is_number();
}

Config map_references(const Config& config, const std::function<Config(const Config&)>& change) {
  if (is_reference(config)) return change(config);
  return map_items(config, [&](const Config& item) { return map_references(item, change); });
}

class CallUpgrader {
 public:
  explicit CallUpgrader(const Config& options) {
    note_references(options["output_layers"]);
    for (const Config& layer : options["layers"].items()) {
      note_references(layer["inbound_nodes"]);
      if (has_class(layer, {"Functional"})) models_.push_back(layer["name"].text());
    }
  }

  /// Here alone, Keras 3 counts the calls of a nested functional model from 1.
  Config end_of_model(const Config& reference) const {
    return history(reference, contains(models_, upgrade_name(reference.at(0).text())) ? 1 : 0);
  }

  Config upgrade(const Config& layer, const Config& node) const {
    Config keywords = Config::object();
    Config first = map_references(node, [&](const Config& reference) {
      if (reference.items().size() > 3 && reference.at(3).is_object()) keywords = reference.at(3);
      return argument(reference);
    });
    keywords = map_references(keywords, [&](const Config& item) { return argument(item); });

    const bool is_listed = first.is_list() && !is_reference(node) && !first.items().empty();
    if (is_listed && first.items().size() == 1) {
      first = Config(first.at(0));
    } else if (is_listed && has_class(layer, {"LSTM", "GRU", "SimpleRNN", "Bidirectional"})) {
      keywords.set("initial_state", Config::list({first.items().begin() + 1, first.items().end()}));
      first = Config(first.at(0));
    }
    return Config::object({{"args", Config::list({first})}, {"kwargs", keywords}});
  }

 private:
  /// The calls of a nested model count from 0 or from 1, by version and by kind of model. Every
  /// call in a file is read by something, so the lowest number is the first.
  void note_references(const Config& config) {
    if (!config.is_list() && !config.is_object()) return;
    if (is_reference(config)) {
      const int64_t call = config.at(1).integer();
      int64_t& first = first_calls_.emplace(upgrade_name(config.at(0).text()), call).first->second;
      first = std::min(first, call);
    }
    for (const Config& item : config.items()) note_references(item);
  }

  Config history(const Config& reference, int count_from = 0) const {
    const std::string name = upgrade_name(reference.at(0).text());
    const int64_t first = first_calls_.contains(name) ? first_calls_.at(name) : 0;
    return Config::list({name, reference.at(1).integer() - first + count_from, reference.at(2)});
  }

  Config argument(const Config& reference) const {
    if (reference.at(0) == Config(kConstantMarker)) return reference.at(2);
    return Config::object({{"class_name", "__keras_tensor__"},
                           {"config", Config::object({{"keras_history", history(reference)}})}});
  }

  std::map<std::string, int64_t> first_calls_;
  std::vector<std::string> models_;
};

void mark_masked_calls(Config& layer) {
  if (!layer["inbound_nodes"].is_list() || is_operation_module(layer["module"])) return;
  const bool differs = has_class(layer, {"Add", "Average", "Concatenate", "Maximum", "Minimum",
                                         "MultiHeadAttention", "Multiply", "Subtract"});
  layer.set("inbound_nodes", map_items(layer["inbound_nodes"], [&](Config call) {
              if (differs || call["kwargs"].has("initial_state")) call.set(kKeras2Masks, true);
              return call;
            }));
}

}  // namespace

Config keep_keras2_masks(const Config& network) {
  return makes_masks(network) ? edit_objects(network, mark_masked_calls) : network;
}

void upgrade_calls(Config& options) {
  const CallUpgrader upgrader(options);
  options.set("layers", map_items(options["layers"], [&](const Config& layer) {
                Config upgraded = layer;
                upgraded.set("inbound_nodes",
                             map_items(layer["inbound_nodes"], [&](const Config& node) {
                               return upgrader.upgrade(layer, node);
                             }));
                return upgrade_tensorflow_op(upgraded);
              }));
  for (const char* key : {"input_layers", "output_layers"}) {
    options.set(key, map_references(options[key],
                                    [&](const Config& end) { return upgrader.end_of_model(end); }));
  }
}

}  // namespace lockstep
