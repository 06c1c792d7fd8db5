#include "nn/layers/categories/encoding.h"

#include "nn/host_stage.h"
#include "nn/layers/categories/fingerprints.h"

// CategoryEncoding and Hashing.
namespace lockstep {
namespace {

class CategoryEncodingLayer : public Configured<CategoryEncodingOptions> {
 public:
  using Configured::Configured;

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    std::vector<Tensor> weights = options.all_named("count_weights");
    if (inputs.size() > 1) weights = {inputs[1]};
    require(weights.empty() || options_.output_mode == "count",
            "count_weights need the output_mode count, not {}", options_.output_mode);
    return encode_categories(cast(inputs[0], DType::Int32), options_.output_mode,
                             options_.num_tokens, compute_dtype(),
                             weights.empty() ? Tensor() : weights[0]);
  }

  // Ids that come as floats would lose digits in bfloat16.
  bool autocasts() const override { return false; }
};

class HashingLayer : public Configured<HashingOptions>, public Encoder {
 public:
  explicit HashingLayer(const HashingOptions& options) : Configured("Hashing", options) {
    const Config& mask = options.mask_value;
    if (mask.is_null() || options.num_bins == 1) return;
    const bool is_real = mask.kind() == Config::Kind::Real;
    mask_ = mask.is_text() ? mask.text()
            : is_real      ? text("{}", mask.number())
                           : std::to_string(mask.integer());
  }

  Config config() const override {
    Config options = Configured::config();
    if (options_.output_mode == "int") options.set("dtype", "int64");
    return options;
  }

  DType input_dtype() const override { return DType::Int64; }
  bool takes_text() const override { return true; }

  Array encode(const Array& x) const override {
    const int64_t first = mask_ ? 1 : 0;
    std::vector<int32_t> bins;
    for (const std::string& token : tokens_of(x)) {
      bins.push_back(static_cast<int32_t>(
          token == mask_ ? 0
                         : first + hash_to_bin(token, options_.num_bins - first, options_.salt)));
    }
    return {bins, x.shape()};
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    return encode_categories(codes_of(inputs, options), options_.output_mode, options_.num_bins,
                             compute_dtype());
  }

 private:
  std::optional<std::string> mask_;
};

}  // namespace

Tensor encode_categories(const Tensor& ids, const std::string& output_mode, int64_t depth,
                         DType dtype, const Tensor& count_weights) {
  if (output_mode == "int") return ids;
  if (output_mode == "one_hot")
    return one_hot(ids.rank() > 1 && ids.dim(-1) == 1 ? squeeze(ids, -1) : ids, depth, dtype);
  const Tensor weights =
      count_weights.defined() ? cast(count_weights, DType::Float32) : ones(ids.shape());
  Tensor counts;
  if (ids.rank() == 2 && ids.dim(1) > 1) {
    const Tensor inside = clip(ids, 0, depth - 1);
    counts = scatter_along_axis(zeros({ids.dim(0), depth}), inside,
                                where(equal(inside, ids), weights, 0), Scatter::Add);
  } else {
    counts = sum(one_hot(ids, depth) * expand_dims(weights, -1), {ids.rank() > 1 ? 1 : 0});
  }
  return cast(output_mode == "multi_hot" ? counts > 0 : counts, dtype);
}

void salt_field(Fields& field, std::vector<int64_t>& salt) {
  // Keras takes a number or a pair, but no list of one.
  if (salt.size() == 1) salt.resize(2, int64_t{salt[0]});
  list_field(field, "salt", salt);
  require(salt.size() <= 2, "option \"salt\": expected one or two numbers, got {}", salt.size());
}

std::vector<std::string> tokens_of(const Array& x) {
  if (x.dtype() == DType::String) return {x.texts(), x.texts() + x.size()};
  std::vector<std::string> tokens;
  for (const int64_t value : x.to_vector<int64_t>()) tokens.push_back(std::to_string(value));
  return tokens;
}

HostLayer::HostLayer(const Layer& layer) : Layer(layer) {
  require(as_encoder(layer) != nullptr, "layer \"{}\" is a {}, which does not run on the host",
          layer.name(), layer.class_name());
}

Array HostLayer::transform(const Array& x) const {
  const Encoder& encoder = *as_encoder(*this);
  if (!encoder.runs_on_host()) return (*this)(Tensors(constant(x)))[0].value();
  CallOptions options;
  with_context(text("layer \"{}\"", name()), [&] {
    const bool is_text = x.dtype() == DType::String && encoder.takes_text();
    const Array tokens = is_text ? x : x.astype(encoder.input_dtype());
    options.tensors.add(std::string(kCodes), constant(encoder.encode(tokens)));
  });
  return (*this)(Tensors(zeros(x.shape(), DType::Int32)), options)[0].value();
}

void CategoryEncodingOptions::fields(Fields& field) {
  field("num_tokens", num_tokens, class_count_rule());
  field("output_mode", output_mode, Rule::one_of({"one_hot", "multi_hot", "count"}));
  field.ignore({"sparse"});
}

CategoryEncoding::CategoryEncoding(const Options& options)
    : Layer(CategoryEncodingLayer("CategoryEncoding", options)) {}

void HashingOptions::fields(Fields& field) {
  field("num_bins", num_bins, class_count_rule());
  field("mask_value", mask_value);
  salt_field(field, salt);
  field("output_mode", output_mode, Rule::one_of({"int", "one_hot", "multi_hot", "count"}));
  field.ignore({"sparse"});
}

Hashing::Hashing(const Options& options) : HostLayer(Layer(HashingLayer(options))) {}

}  // namespace lockstep
