#include "nn/layers/lora.h"

#include "runtime/state.h"

namespace lockstep {
namespace {

/// A file holds no adapters, and so nothing else bounds their size.
constexpr double kMostLoraRank = 4096;

void expect_valid_lora(const LoraOptions& options) {
  struct Checked {
    std::optional<int64_t> rank;
    std::optional<double> alpha;
    void fields(Fields& field) { lora_fields(field, rank, alpha); }
  };
  Fields::write(Checked{options.rank, options.alpha});
}

Lora& lora_to_enable(const Layer& layer) {
  Lora* const lora = Lora::of(layer);
  if (lora == nullptr) {
    fail("layer \"{}\" is a {}; only Dense, EinsumDense and Embedding take LoRA", layer.name(),
         layer.class_name());
  }
  require(layer.built(), "layer \"{}\" must be built before it takes LoRA", layer.name());
  require(!lora->is_enabled(), "layer \"{}\" has LoRA already", layer.name());
  require(!state_of(lora->kernel()).options.constraint,
          "layer \"{}\" cannot take LoRA, which would escape the constraint on its {}",
          layer.name(), lora->kernel().name());
  return *lora;
}

}  // namespace

void lora_fields(Fields& field, std::optional<int64_t>& rank, std::optional<double>& alpha) {
  // Keras too writes them only if they are used.
  if (!field.reading() && !rank) return;
  field("lora_rank", rank, {.minimum = 1, .maximum = kMostLoraRank});
  field("lora_alpha", alpha);
}

Lora* Lora::of(const Layer& layer) { return dynamic_cast<Lora*>(&layer.definition()); }

void Lora::request(const LoraOptions& options) {
  expect_valid_lora(options);
  request_ = options;
  if (kernel_.defined()) make_adapters();
}

Config Lora::describe_request() const {
  if (!request_) return Config::object();
  return Config::object(
      {{"lora_rank", request_->rank},
       {"lora_alpha", request_->alpha.value_or(static_cast<double>(request_->rank))}});
}

void Lora::restore_request(const Config& described) {
  if (request_ || !described.has("lora_rank")) return;
  request({.rank = described["lora_rank"].integer(), .alpha = described["lora_alpha"].number()});
}

void Lora::attach_to(const Variable& kernel, const WeightOptions& options) {
  kernel_ = kernel;
  kernel_options_ = options;
  if (request_) make_adapters();
}

void Lora::make_adapters() {
  require(!kernel_options_.constraint, "LoRA would escape the constraint on the {}",
          kernel_.name());
  require(!kernel_.shape().empty(), "LoRA needs a kernel with at least one axis");
  const LoraOptions options = request_.value_or(LoraOptions());
  const std::string name = "lora_" + kernel_.name();
  a_ = add_adapter(name + "_a", kernel_.shape().with(-1, options.rank),
                   {options.a_initializer, kernel_options_.regularizer});
  b_ = add_adapter(name + "_b", {options.rank, kernel_.shape().back()},
                   {options.b_initializer, kernel_options_.regularizer});
  for (auto& weight : owner().weights) {
    if (weight.variable == kernel_) weight.trainable = state_of(kernel_).options.trainable = false;
  }
  ++owner().revision;
}

double Lora::scale() const {
  const LoraOptions options = request_.value_or(LoraOptions());
  return options.alpha ? *options.alpha / static_cast<double>(options.rank) : 1;
}

LazyArray Lora::merged_kernel() const {
  const auto merge = [kernel = kernel_, a = a_, b = b_, scale = static_cast<float>(scale())] {
    Array merged = kernel.value();
    const std::vector<float> left = a.value().to_vector();
    const std::vector<float> right = b.value().to_vector();
    const int64_t rank = b.shape()[0];
    const int64_t columns = b.shape()[1];
    std::vector<float> sums;
    for (int64_t row = 0; row < merged.size() / columns; ++row) {
      sums.assign(columns, 0);
      for (int64_t k = 0; k < rank; ++k) {
        for (int64_t i = 0; i < columns; ++i)
          sums[i] += left[row * rank + k] * right[k * columns + i];
      }
      float* const values = merged.data<float>() + row * columns;
      for (int64_t i = 0; i < columns; ++i) values[i] += scale * sums[i];
    }
    return merged;
  };
  return {kernel_.shape(), kernel_.dtype(), merge};
}

// Keras zeroes both, after which neither has a gradient.
void Lora::restart_adapters() const {
  a_.set_value(request_.value_or(LoraOptions()).a_initializer(a_.shape()));
  state_of(b_).set_to_zero();
}

std::vector<Variable> stored_weights(const Layer& layer) {
  const Lora* const lora = Lora::of(layer);
  std::vector<Variable> stored;
  for (const auto& weight : state_of(layer.definition()).weights) {
    if (lora == nullptr || !lora->is_adapter(weight.variable)) stored.push_back(weight.variable);
  }
  return stored;
}

std::vector<LazyArray> stored_values(const Layer& layer) {
  const Lora* const lora = Lora::of(layer);
  std::vector<LazyArray> values;
  for (const Variable& weight : stored_weights(layer)) {
    const bool is_adapted = lora != nullptr && lora->is_enabled() && weight == lora->kernel();
    values.push_back(is_adapted ? lora->merged_kernel() : LazyArray::value_of(weight));
  }
  return values;
}

void Layer::enable_lora(const LoraOptions& options) const {
  lora_to_enable(*this).request(options);
}

void Layer::enable_lora(const LoraOptions& options, const std::vector<std::string>& names) const {
  expect_valid_lora(options);
  require(!names.empty(), "enable_lora was given no names of layers");
  const std::vector<Layer> all = flatten_layers(*this);
  std::vector<std::string> unmatched = names;
  std::vector<Lora*> chosen;
  for (const Layer& layer : all) {
    if (!contains(names, layer.name())) continue;
    chosen.push_back(&lora_to_enable(layer));
    std::erase(unmatched, layer.name());
  }
  require(unmatched.empty(), R"("{}" has no layer named {}{})", name(), join(unmatched),
          built() ? "" : "; it is not built yet");
  set_trainable(false);
  for (Lora* lora : chosen) lora->request(options);
  for (const Variable& adapter : lora_weights()) state_of(adapter).options.trainable = true;
  // Keras trains nothing inside a frozen layer.
  for (const Layer& layer : all)
    state_of(layer.definition()).trainable = !layer.trainable_variables().empty();
}

Group<Variable> Layer::lora_weights() const {
  std::vector<const Lora*> adapted;
  for (const Layer& layer : flatten_layers(*this)) {
    if (const Lora* lora = Lora::of(layer)) adapted.push_back(lora);
  }
  const Group<Variable> all = named_weights();
  Group<Variable> adapters;
  for (size_t i = 0; i < all.size(); ++i) {
    if (std::ranges::any_of(adapted, [&](const Lora* lora) { return lora->is_adapter(all[i]); }))
      adapters.add(all.names()[i], all[i]);
  }
  return adapters;
}

}  // namespace lockstep
