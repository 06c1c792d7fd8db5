#pragma once

#include "io/lazy_array.h"
#include "nn/layers/built_in.h"

namespace lockstep {

/// A kernel that may be frozen, and trained through `scale() * a * b` that is added to it.
class Lora {
 public:
  Lora() = default;
  Lora(Lora&&) = default;
  virtual ~Lora() = default;

  /// Null unless the layer is of a kind that takes adapters.
  static Lora* of(const Layer& layer);

  bool is_enabled() const { return a_.defined(); }
  /// It makes the adapters as soon as there is a kernel.
  void request(const LoraOptions& options);
  /// Keras's two options. Empty if there is no request.
  Config describe_request() const;
  /// Does nothing if there is a request already, or none in `described`.
  void restore_request(const Config& described);

  const Variable& kernel() const { return kernel_; }
  bool is_adapter(const Variable& weight) const { return weight == a_ || weight == b_; }
  /// The kernel with the adapters' product added, as a Keras file has it.
  LazyArray merged_kernel() const;
  /// For after such a kernel was loaded.
  void restart_adapters() const;

 protected:
  /// Call it after the layer has made all its other weights.
  void attach_to(const Variable& kernel, const WeightOptions& options);
  /// The product of `reduced`, which has come through `a_`, with `b_`.
  Tensor through_b(const Tensor& reduced) const { return matmul(reduced * scale(), b_); }

  Variable a_;

 private:
  virtual Variable add_adapter(const std::string& name, const Shape& shape,
                               const WeightOptions& options) = 0;
  virtual LayerDefinition::State& owner() const = 0;
  void make_adapters();
  double scale() const;

  std::optional<LoraOptions> request_;
  Variable kernel_, b_;
  WeightOptions kernel_options_;
};

/// A built-in layer with the options "lora_rank" and "lora_alpha".
template <class Options>
class WithLora : public Configured<Options>, public Lora {
 public:
  WithLora(const std::string& class_name, const Options& options)
      : Configured<Options>(class_name, options) {
    if (options.lora_rank) request({.rank = *options.lora_rank, .alpha = options.lora_alpha});
  }

  Config config() const override {
    Config options = Configured<Options>::config();
    const Config lora = describe_request();
    for (const std::string& key : lora.keys()) options.set(key, lora[key]);
    return options;
  }

 private:
  Variable add_adapter(const std::string& name, const Shape& shape,
                       const WeightOptions& options) override {
    return this->add_weight(name, shape, options);
  }
  LayerDefinition::State& owner() const override { return state_of(*this); }
};

void lora_fields(Fields& field, std::optional<int64_t>& rank, std::optional<double>& alpha);

/// The weights of this layer itself that a Keras file holds: all but adapters.
std::vector<Variable> stored_weights(const Layer& layer);
/// Their values there.
std::vector<LazyArray> stored_values(const Layer& layer);

}  // namespace lockstep
