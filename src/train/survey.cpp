#include "train/survey.h"

#include "core/fail.h"
#include "data/source.h"
#include "nn/adaptable.h"
#include "nn/host_stage.h"
#include "nn/taps.h"
#include "train/model_state.h"

namespace lockstep {
namespace {

Dataset in_large_batches(const Element& arrays) {
  constexpr int64_t kMostRows = 1024;
  constexpr int64_t kMostValues = 1 << 20;
  const int64_t rows = std::max<int64_t>(count_rows(arrays), 1);
  int64_t values = 1;
  arrays.for_each([&](const Array& array) { values += array.size() / rows; });
  return Dataset::from_arrays(arrays.x, arrays.y, arrays.sample_weight)
      .batch(std::clamp<int64_t>(kMostValues / values, 1, kMostRows));
}

std::string mention_adaptable(const Layer& layer) {
  return text("layer \"{}\" ({}) was never adapted", layer.name(), layer.class_name());
}

/// Why adapting would do harm; empty if it would not.
std::string reason_to_leave(const Model& model, const Layer& layer) {
  if (!as_adaptable(layer)->starts_as_identity()) return {};
  if (!layer.trainable()) return "it is frozen";
  const std::optional<Optimizer>& optimizer = model.compile_options().optimizer;
  return optimizer && optimizer->iterations() > 0 ? "the model has trained with it as it is" : "";
}

/// One pass over the data, for those layers whose inputs pass through none of the others.
class AdaptingPass {
 public:
  AdaptingPass(const Model& model, const std::vector<Layer>& waiting)
      : network_(*as_network(model)), stage_(model), waiting_(waiting) {}

  void add(const Element& batch) {
    std::vector<Layer> on_host;
    for (const HostStage::Reading& reading : stage_.readings()) {
      if (!contains(waiting_, reading.layer)) continue;
      add_input(reading.layer, stage_.tokens_for(reading, batch.x));
      if (!contains(on_host, reading.layer)) on_host.push_back(reading.layer);
    }
    if (on_host.size() == waiting_.size()) return;
    const Arrays feeds = stage_(batch.x, [&](const Layer& layer, const Array& tokens) {
      return contains(waiting_, layer) ? Array() : as_encoder(layer)->encode(tokens);
    });
    // These tensors are lazy, so they run on this host's CPU, whatever the model trains on.
    const Tensors inputs = feeds.map([](const Array& array) { return constant(array); });
    for (const Tap& tap : tap_inputs(network_, inputs, waiting_)) {
      if (!contains(on_host, tap.layer)) add_input(tap.layer, tap.input.value());
    }
  }

  /// What the layer has learnt; empty if nothing reached it.
  std::string finish(const Layer& layer) {
    const auto found = adaptations_.find(&layer.definition());
    if (found == adaptations_.end()) return {};
    return with_context(context_of(layer), [&] { return found->second->finish(); });
  }

 private:
  static std::string context_of(const Layer& layer) {
    return text("adapting layer \"{}\"", layer.name());
  }

  void add_input(const Layer& layer, const Array& input) {
    std::unique_ptr<Adaptation>& adaptation = adaptations_[&layer.definition()];
    with_context(context_of(layer), [&] {
      if (!adaptation) adaptation = as_adaptable(layer)->start_adapting();
      adaptation->add(input);
    });
  }

  const Network& network_;
  HostStage stage_;
  const std::vector<Layer>& waiting_;
  std::map<const LayerDefinition*, std::unique_ptr<Adaptation>> adaptations_;
};

}  // namespace

std::optional<int64_t> Survey::for_each_batch(
    const std::function<void(const Element&)>& visit) const {
  const std::optional<Dataset>& given = data.dataset();
  const Dataset batches = given ? *given : in_large_batches(data.arrays());
  require(steps || batches.size() != Dataset::kInfinite, "the data never ends; use take()");
  require(!source_of(batches).is_per_host() || model.compile_options().strategy.hosts() == 1,
          "each host has its own share of the data, and they would adapt layers or balance classes "
          "differently. Do that first, on the same data everywhere");
  const int64_t most = batches.size() < 0 ? steps.value_or(INT64_MAX) : INT64_MAX;
  const ReaderPointer reader = source_of(batches).open({.peeking = true});
  // What cannot be read again waits in memory for the first epoch.
  constexpr size_t kMostWaiting = 256 << 20;
  const bool waits = source_of(batches).passes() == Passes::Unrepeatable;
  size_t waiting = 0;
  int64_t visited = 0;
  for (Item item; reader->next(item);) {
    const Element batch = item.element();
    if (count_rows(batch) == 0) continue;
    visit(batch);
    if (waits) batch.for_each([&](const Array& array) { waiting += array.byte_size(); });
    if (++visited == most || waiting > kMostWaiting) return visited;
  }
  require(visited > 0, "the data is empty");
  return std::nullopt;
}

std::vector<std::string> adapt_layers(const Survey& survey) {
  const Model& model = survey.model;
  std::vector<std::string> sentences;
  const auto leave_alone = [&](const Layer& layer, const std::string& reason) {
    as_adaptable(layer)->is_left_alone = true;
    sentences.push_back(text("{}, and stays so, since {}", mention_adaptable(layer), reason));
  };
  std::vector<Layer> waiting;
  for (const Layer& layer : flatten_layers(model)) {
    const Adaptable* const adaptable = as_adaptable(layer);
    if (adaptable == nullptr || adaptable->is_left_alone || adaptable->is_adapted()) continue;
    const std::string reason = reason_to_leave(model, layer);
    reason.empty() ? waiting.push_back(layer) : leave_alone(layer, reason);
  }
  if (!waiting.empty()) build_for_data(model, survey.data);
  for (size_t before = 0;
       as_network(model) != nullptr && !waiting.empty() && waiting.size() != before;) {
    before = waiting.size();
    AdaptingPass pass(model, waiting);
    const auto seen = survey.for_each_batch([&](const Element& batch) { pass.add(batch); });
    const std::string rows = seen ? text("the first {} batches", *seen) : "the training rows";
    std::erase_if(waiting, [&](const Layer& layer) {
      const std::string result = pass.finish(layer);
      if (result.empty()) return false;
      sentences.push_back(
          text("{}, so it is adapted on {}: {}", mention_adaptable(layer), rows, result));
      return true;
    });
  }
  for (const Layer& layer : waiting)
    leave_alone(layer, "it lies inside a layer that is no model. Call its adapt");
  return sentences;
}

std::vector<std::string> Model::adapt(const Data& data) const {
  return adapt_layers({*this, data});
}

}  // namespace lockstep
