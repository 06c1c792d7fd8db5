#include "train/checkpoints/contents.h"

#include <deque>

#include "core/fail.h"
#include "data/digest.h"
#include "data/source.h"
#include "nn/layers/lora.h"
#include "nn/metrics/metric.h"
#include "runtime/set_aside.h"

namespace lockstep {
namespace {

void list_differences(const std::string& place, const Config& before, const Config& now,
                      std::vector<std::string>& found) {
  if (before.is_object() && now.is_object()) {
    for (const std::string& key : now.keys()) {
      if (before.has(key)) list_differences(place + ", " + key, before[key], now[key], found);
    }
  } else if (before != now && before.dump() != now.dump()) {
    const auto shown = [](const Config& value) {
      return value.is_text() ? value.text() : value.is_null() ? "none" : to_string(value);
    };
    found.push_back(text("{}: was {}, is now {}", place, shown(before), shown(now)));
  }
}

/// Names repeat, so each gets its count: "kernel", "kernel 2".
std::vector<std::string> numbered_names(const std::vector<Variable>& variables) {
  std::map<std::string, int> counts;
  std::vector<std::string> names;
  for (const Variable& variable : variables) {
    const int count = ++counts[variable.name()];
    names.push_back(count == 1 ? variable.name() : text("{} {}", variable.name(), count));
  }
  return names;
}

Config describe_stages(const std::vector<std::string>& stages) {
  Config described = Config::object();
  for (size_t i = 0; i < stages.size(); ++i) {
    described.set(
        text(stages[i].starts_with("batch") ? "stage {} (batch size)" : "stage {}", i + 1),
        stages[i]);
  }
  return described;
}

}  // namespace

int Checkpoint::Contents::add(LazyArray array) {
  file.arrays.push_back(std::move(array));
  return count_of(file.arrays) - 1;
}

const LazyArray& Checkpoint::Contents::array_at(const Config& index) const {
  require(index.integer() >= 0 && index.integer() < std::ssize(file.arrays),
          "it refers to array {}, but has {}", index.integer(), file.arrays.size());
  return file.arrays[index.integer()];
}

bool Checkpoint::Contents::is_trained(const Variable& variable) const {
  return assigned ? assigned->contains(&state_of(variable)) : variable.trainable();
}

bool Checkpoint::Contents::copy_variables(const std::vector<Variable>& frozen) {
  for (const auto& [state, stored] : stored_variables) {
    if ((state->sharded() != nullptr || state->on_disk) && !contains(frozen, stored.variable))
      return false;
  }
  std::vector<LazyArray> copies = file.arrays;
  try {
    for (const auto& [state, stored] : stored_variables) {
      if (!contains(frozen, stored.variable)) copies[stored.index] = stored.variable.value();
    }
  } catch (const Error&) {
    return false;
  }
  file.arrays = std::move(copies);
  return true;
}

std::optional<std::string> Checkpoint::Contents::non_finite_weight(
    const std::vector<Variable>& frozen) const {
  for (const auto& [state, stored] : stored_variables) {
    if (stored.variable.trainable() && !contains(frozen, stored.variable) &&
        !is_all_finite(file.arrays[stored.index].load()))
      return stored.variable.name();
  }
  return std::nullopt;
}

std::vector<std::string> Checkpoint::Contents::left_over(const std::string& prefix) const {
  std::vector<std::string> names;
  for (const std::string& name : file.values.keys()) {
    if (name.starts_with(prefix) && !asked_for.contains(name) && !file.values[name].is_null())
      names.push_back(name.substr(prefix.size()));
  }
  return names;
}

Checkpoint::Checkpoint(std::shared_ptr<Contents> contents, bool restoring)
    : contents_(std::move(contents)), restoring_(restoring) {}

Checkpoint Checkpoint::part(const std::string& name) const {
  Checkpoint inner = *this;
  inner.prefix_ += name + "/";
  return inner;
}

void Checkpoint::store(const std::string& name, Config value) {
  require(find(name) == nullptr, "a checkpoint was given \"{}{}\" twice", prefix_, name);
  contents_->file.values.set(prefix_ + name, std::move(value));
}

const Config* Checkpoint::find(const std::string& name) const {
  const Config& values = contents_->file.values;
  if (restoring_) contents_->asked_for.insert(prefix_ + name);
  return values.has(prefix_ + name) ? &values[prefix_ + name] : nullptr;
}

// As an array, since JSON holds only valid UTF-8.
void Checkpoint::keep(const std::string& name, std::string& bytes) {
  Array array = Array::copy_of(bytes.data(), DType::UInt8, {std::ssize(bytes)});
  keep(name, array);
  if (restoring_) bytes.assign(reinterpret_cast<const char*>(array.bytes()), array.byte_size());
}

void Checkpoint::keep(const std::string& name, Array& array) {
  if (!restoring_) return store(name, array.defined() ? contents_->add(array.clone()) : Config());
  if (const Config* index = find(name))
    array = index->is_null() ? Array() : contents_->array_at(*index).load();
}

void Checkpoint::keep(const std::string& name, std::vector<Array>& arrays) {
  if (!restoring_) {
    Config indices = Config::list();
    for (const Array& array : arrays) indices.push_back(contents_->add(array.clone()));
    store(name, std::move(indices));
  } else if (const Config* indices = find(name)) {
    arrays.clear();
    for (const Config& index : indices->items())
      arrays.push_back(contents_->array_at(index).load());
  }
}

void Checkpoint::keep(const std::string& name, Logs& logs) {
  std::vector<std::string> names = logs.names();
  std::vector<Array> values;
  for (const std::string& entry : names) values.push_back(logs.array(entry));
  part(name).keep("names", names);
  part(name).keep("values", values);
  if (!restoring_) return;
  require(names.size() == values.size(), "its logs have {} names and {} values", names.size(),
          values.size());
  logs = {};
  for (size_t i = 0; i < names.size(); ++i) logs.set(names[i], values[i]);
}

// Matched by name rather than by place, so that a later release may trace in another order.
void Checkpoint::keep_variables(const std::string& name, const std::vector<Variable>& variables) {
  const std::vector<std::string> names = numbered_names(variables);
  if (!restoring_) {
    Config entries = Config::list();
    for (size_t i = 0; i < variables.size(); ++i) {
      const auto [place, is_new] = contents_->stored_variables.try_emplace(&state_of(variables[i]));
      if (is_new) place->second = {variables[i], contents_->add(LazyArray::value_of(variables[i]))};
      entries.push_back(Config::list({names[i], place->second.index}));
    }
    return store(name, std::move(entries));
  }
  const Config* const entries = find(name);
  if (entries == nullptr) return;
  std::map<std::string, const LazyArray*> stored;
  std::map<std::string, int> indices;
  for (const Config& entry : entries->items()) {
    stored[entry.at(0).text()] = &contents_->array_at(entry.at(1));
    indices[entry.at(0).text()] = detail::decode<int>(entry.at(1));
  }
  // The first release kept a metric's totals about an origin of zero, which it did not store.
  std::deque<LazyArray> origins;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (state_of(variables[i]).accumulates_metric && variables[i].name().ends_with(kMetricOrigin))
      stored.emplace(names[i], &origins.emplace_back(Array::zeros(variables[i].shape())));
  }
  for (size_t i = 0; i < variables.size(); ++i) {
    require(stored.contains(names[i]),
            "it belongs to another model: it has no variable \"{}\" in {}{}", names[i], prefix_,
            name);
    require(stored[names[i]]->shape == variables[i].shape(),
            "it belongs to another model: the variable \"{}\" had shape {}, and now has {}",
            names[i], stored[names[i]]->shape, variables[i].shape());
  }
  require(stored.size() == variables.size(),
          "it belongs to another model: {}{} had {} variables, and now has {}", prefix_, name,
          stored.size(), variables.size());
  const std::map<int, ArrayPlace>& elsewhere = contents_->file.elsewhere;
  for (size_t i = 0; i < variables.size(); ++i) {
    Variable::State& state = state_of(variables[i]);
    const std::function<Array()>& load = stored[names[i]]->load;
    should_wait_on_disk(state.type) ? state.defer(load) : state.take_over(load);
    if (indices.contains(names[i]) && elsewhere.contains(indices[names[i]]))
      contents_->on_frozen_restored(variables[i], elsewhere.at(indices[names[i]]));
  }
}

void Checkpoint::keep(const std::string& name, const Variable& variable) {
  keep_variables(name, {variable});
}

void Checkpoint::keep(const std::string& name, const Layer& layer) {
  keep_variables(name, layer.weights());
}

void Checkpoint::keep(const std::string& name, const Step& step) {
  keep_step(name, Internals::compiled(step));
}

void Checkpoint::keep_step(const std::string& name, CompiledStep& step) {
  Checkpoint checkpoint = part(name);
  Config signatures = step.signatures();
  checkpoint.keep("signatures", signatures);
  checkpoint.keep_variables("variables", step.variables_for(signatures));
  // A step that has not run yet says nothing of what it will assign.
  if (signatures.items().empty()) return;
  auto& assigned = contents_->assigned ? *contents_->assigned : contents_->assigned.emplace();
  for (const Variable& variable : step.changed_variables()) assigned.insert(&state_of(variable));
}

void Checkpoint::keep(const std::string& name, const Dataset& data) {
  // A checkpoint is the chief's, whose share says nothing of the others'.
  if (source_of(data).is_per_host()) return;
  Recipe recipe;
  source_of(data).describe(recipe);
  const Config* const before = restoring_ ? find(name) : nullptr;
  if (before != nullptr && before->keys() != describe_stages(recipe.stages).keys()) {
    std::vector<std::string> stages;
    for (const Config& stage : before->items()) stages.push_back(stage.text());
    fail("it belongs to another run. {}: was [{}], is now [{}]", name, join(stages, "; "),
         join(recipe.stages, "; "));
  }
  expect(name, describe_stages(recipe.stages));
  expect("the contents of " + name, digest_of_contents(data));
  std::vector<int64_t> keys;
  for (const std::atomic<uint64_t>* key : recipe.drawn_keys)
    keys.push_back(static_cast<int64_t>(key->load()));
  part(name).keep("keys", keys);
  require(keys.size() == recipe.drawn_keys.size(), "it has {} shuffle keys for {}, not {}",
          keys.size(), name, recipe.drawn_keys.size());
  for (size_t i = 0; restoring_ && i < keys.size(); ++i) *recipe.drawn_keys[i] = keys[i];
}

std::string digest_of_weights(const Layer& layer) {
  Digest digest;
  // As a file holds them, so that a model with LoRA is the same once it is saved and loaded.
  for (const Layer& inner : flatten_layers(layer)) {
    for (const LazyArray& value : stored_values(inner)) digest.add(value.load());
  }
  return digest.text();
}

void Checkpoint::expect(const std::string& name, const Config& settings) {
  if (!restoring_) return store(name, settings);
  std::vector<std::string> differences;
  if (const Config* before = find(name)) list_differences(name, *before, settings, differences);
  constexpr size_t kMostShown = 5;
  if (differences.size() > kMostShown) {
    differences[kMostShown] = text("and {} more", differences.size() - kMostShown);
    differences.resize(kMostShown + 1);
  }
  require(differences.empty(), "it belongs to another run. {}", join(differences, "; "));
}

}  // namespace lockstep
