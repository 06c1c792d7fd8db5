#include <map>

#include "nn/layers/built_in.h"
#include "nn/network.h"
#include "nn/network_run.h"

// A functional model, and how Keras 3 describes its calls. A symbol is written as its "history":
// the layer's name, the number of the call among that layer's, and the number of the output.
namespace lockstep {
namespace {

constexpr const char* kSymbolClass = "__keras_tensor__";

/// In a model's lists of inputs and outputs, and only there, Keras counts the making of a nested
/// functional model as its first call.
int first_call_at_ends(const Layer& layer) { return layer.class_name() == "Functional" ? 1 : 0; }

class FunctionalNetwork : public Network {
 public:
  FunctionalNetwork(const Symbols& inputs, const Symbols& outputs, const std::string& name)
      : Network(name) {
    layers_ = connect(inputs, outputs);
    adopt(layers_);
  }

  std::string class_name() const override { return "Functional"; }

  Config config() const override {
    Config layers = Config::list();
    for (const Layer& layer : layers_) {
      Config nodes = Config::list();
      for (const LayerCall* call : calls()) {
        if (call->layer == layer && !is_input_layer(layer)) nodes.push_back(describe_call(*call));
      }
      Config description = layer.to_config();
      description.set("name", layer.name());
      description.set("inbound_nodes", nodes);
      layers.push_back(description);
    }
    const auto history = [&](const Symbol& symbol) {
      return history_of(symbol, first_call_at_ends(symbol.layer()));
    };
    return Config::object({{"layers", layers},
                           {"input_layers", as_structure(inputs().map(history))},
                           {"output_layers", as_structure(outputs().map(history))}});
  }

 private:
  static Config as_structure(const Group<Config>& members) {
    if (members.names().empty())
      return members.size() == 1 ? members[0] : Config::list(members.items());
    Config named = Config::object();
    for (size_t i = 0; i < members.size(); ++i) named.set(members.names()[i], members[i]);
    return named;
  }

  Config history_of(const Symbol& symbol, int first = 0) const {
    const auto own = std::find(calls().begin(), calls().end(), call_of(symbol));
    const int64_t number = std::count_if(
        calls().begin(), own, [&](const LayerCall* call) { return call->layer == symbol.layer(); });
    return Config::list({symbol.layer().name(), number + first, output_index_of(symbol)});
  }

  Config describe_call(const LayerCall& call) const {
    const auto describe = [&](const Symbol& symbol) {
      return Config::object({{"class_name", kSymbolClass},
                             {"config", Config::object({{"shape", detail::encode(symbol.shape())},
                                                        {"dtype", to_string(symbol.dtype())},
                                                        {"keras_history", history_of(symbol)}})}});
    };
    Config keywords = call.options.arguments;
    keywords.erase(kPositionalArguments);
    if (call.options.training) keywords.set("training", true);
    for (const std::string& name : call.options.tensors.names()) {
      keywords.set(name, as_structure(Symbols(call.options.all_named(name)).map(describe)));
    }
    Config positional = positional_arguments(call, call.inputs.map(describe));
    if (const auto* built_in = dynamic_cast<const BuiltIn*>(&call.layer.definition()))
      built_in->describe_call(positional, keywords);
    return Config::object({{"args", positional}, {"kwargs", keywords}});
  }

  static Config positional_arguments(const LayerCall& call, const Group<Config>& inputs) {
    const size_t parameters = state_of(call.layer.definition()).input_names.size();
    if (parameters == 1 && call.options.arguments.has(kPositionalArguments))
      return fill_gaps(call.options.arguments[kPositionalArguments], inputs);
    if (!inputs.names().empty()) return Config::list({as_structure(inputs)});
    Config positional = Config::list();
    Group<Config> rest;
    for (size_t i = 0; i < inputs.size(); ++i)
      i + 1 < parameters ? positional.push_back(inputs[i]) : rest.add(inputs[i]);
    if (!rest.empty()) positional.push_back(as_structure(rest));
    return positional;
  }

  static Config fill_gaps(const Config& pattern, const Group<Config>& inputs) {
    if (pattern.has(kInputGap)) return inputs[pattern[kInputGap].integer()];
    if (!pattern.is_list()) return pattern;
    Config filled = Config::list();
    for (const Config& item : pattern.items()) filled.push_back(fill_gaps(item, inputs));
    return filled;
  }

  std::vector<Layer> layers_;
};

class FunctionalLoader {
 public:
  Layer load(const Config& config) {
    const Config& descriptions = config["layers"];
    const std::vector<Layer> layers = load_layers(descriptions);
    for (size_t i = 0; i < layers.size(); ++i) {
      const Config& name = descriptions.at(i)["name"];
      Made& made = made_[name.is_text() ? name.text() : layers[i].name()];
      made.first_call = first_call_at_ends(layers[i]);
      if (is_input_layer(layers[i])) made.calls.emplace_back(symbol_of_input(layers[i]));
      entries_.push_back({layers[i], &made, &descriptions.at(i)["inbound_nodes"]});
    }
    // The calls of a shared layer may need layers that are listed after it.
    for (bool progress = true; progress;) {
      progress = false;
      for (Entry& entry : entries_) {
        while (entry.is_waiting() && try_call(entry)) progress = true;
      }
    }
    for (const Entry& entry : entries_)
      require(!entry.is_waiting(), "layer \"{}\" reads a value that no layer makes",
              entry.layer.name());
    return make_functional(read_ends(config["input_layers"]), read_ends(config["output_layers"]),
                           "");
  }

 private:
  struct Made {
    std::vector<Symbols> calls;
    int first_call = 0;
  };
  struct Entry {
    Layer layer;
    Made* made;
    const Config* nodes;

    bool is_waiting() const {
      return nodes->is_list() && made->calls.size() < nodes->items().size();
    }
  };

  std::optional<Symbol> find_symbol(const Config& history, bool at_ends = false) const {
    const auto made = made_.find(history.at(0).text());
    if (made == made_.end()) return std::nullopt;
    const int64_t call =
        std::max<int64_t>(history.at(1).integer() - (at_ends ? made->second.first_call : 0), 0);
    if (call >= std::ssize(made->second.calls)) return std::nullopt;
    return made->second.calls[call][history.at(2).integer()];
  }

  /// Moves the symbols of an argument into `found`, and returns what is left, with gaps for them.
  Config take_symbols(const Config& argument, const std::string& name, Symbols& found) {
    if (argument["class_name"] == Config(kSymbolClass)) {
      const std::optional<Symbol> symbol = find_symbol(argument["config"]["keras_history"]);
      is_ready_ = is_ready_ && symbol.has_value();
      if (symbol) name.empty() ? found.add(*symbol) : found.add(name, *symbol);
      return Config::object({{kInputGap, std::ssize(found) - 1}});
    }
    if (argument["class_name"] == Config("__tuple__"))
      return take_symbols(argument["config"], name, found);
    if (argument.is_object() && !argument.has("class_name") && name.empty()) {
      for (const std::string& key : argument.keys()) take_symbols(argument[key], key, found);
      return {};
    }
    if (!argument.is_list()) return argument;
    Config rest = Config::list();
    for (const Config& item : argument.items()) rest.push_back(take_symbols(item, name, found));
    return rest;
  }

  bool try_call(Entry& entry) {
    const Config& node = entry.nodes->at(entry.made->calls.size());
    is_ready_ = true;
    Symbols inputs;
    CallOptionsOf<Symbol> options;
    const Config positional = take_symbols(node["args"], "", inputs);
    if (inputs.names().empty()) options.arguments.set(kPositionalArguments, positional);
    for (const std::string& key : node["kwargs"].keys()) {
      const Config& argument = node["kwargs"][key];
      if (key == "mask" && argument.is_list() && is_single_head_attention(entry.layer)) {
        take_symbols(argument.at(0), "query_mask", options.tensors);
        take_symbols(argument.at(1), "value_mask", options.tensors);
      }
      // Any other list of masks only repeats those that the inputs carry.
      if (argument.is_null() || (key == "mask" && argument.is_list())) continue;
      if (key == "training") {
        options.training = with_context(text("the `training` of \"{}\"", entry.layer.name()),
                                        [&] { return argument.boolean(); });
        if (!options.training) options.arguments.set(key, false);
        continue;
      }
      const size_t before = options.tensors.size();
      const Config rest = take_symbols(argument, key, options.tensors);
      if (options.tensors.size() == before) options.arguments.set(key, rest);
    }
    if (is_ready_) entry.made->calls.push_back(entry.layer(inputs, options));
    return is_ready_;
  }

  Symbols read_ends(const Config& ends) const {
    if (ends.is_list() && ends.at(0).is_text()) {
      const std::optional<Symbol> symbol = find_symbol(ends, /*at_ends=*/true);
      if (!symbol) fail("the model names {} as an input or output, but no layer makes it", ends);
      return *symbol;
    }
    Symbols symbols;
    for (size_t i = 0; i < ends.items().size(); ++i) {
      for (const Symbol& symbol : read_ends(ends.at(i)))
        ends.is_object() ? symbols.add(ends.keys()[i], symbol) : symbols.add(symbol);
    }
    return symbols;
  }

  std::map<std::string, Made> made_;
  std::vector<Entry> entries_;
  bool is_ready_ = true;
};

}  // namespace

Layer make_functional(const Symbols& inputs, const Symbols& outputs, const std::string& name) {
  return Layer(std::make_shared<FunctionalNetwork>(inputs, outputs, name));
}

Layer load_functional(const Config& config) { return FunctionalLoader().load(config); }

}  // namespace lockstep
