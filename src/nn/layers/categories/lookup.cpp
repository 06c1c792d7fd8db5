#include "nn/layers/categories/lookup.h"

namespace lockstep {

class Lookup::Counting : public Adaptation {
 public:
  explicit Counting(Lookup& layer) : layer_(layer) {}

  void add(const Array& batch) override {
    for (const auto& document : layer_.documents_of(batch.astype(layer_.input_dtype())))
      counts_.add_document(document);
  }

  std::string finish() override {
    layer_.set_vocabulary(counts_.finish(layer_.vocabulary_.rules()));
    return text("{} tokens", layer_.vocabulary_.tokens().size());
  }

 private:
  Lookup& layer_;
  TokenCounts counts_;
};

Lookup* as_lookup(const Layer& layer) { return dynamic_cast<Lookup*>(&layer.definition()); }

Config Lookup::config() const {
  Config options = options_;
  if (!is_adapted()) return options;
  const VocabularyRules& rules = vocabulary_.rules();
  // The weights of the special ids need their tokens beside them.
  const bool with_special = rules.output_mode == "tf_idf";
  std::vector<std::string> tokens =
      with_special ? vocabulary_.special_tokens() : std::vector<std::string>();
  append(tokens, vocabulary_.tokens());
  Config list = Config::list();
  for (const std::string& token : tokens)
    list.push_back(rules.has_integers ? Config(integer_token(token)) : Config(token));
  options.set("vocabulary", std::move(list));
  if (with_special) options.set("idf_weights", detail::encode(vocabulary_.idf_weights()));
  options.set("vocabulary_size", vocabulary_.size());
  return options;
}

DType Lookup::input_dtype() const {
  return vocabulary_.rules().has_integers ? DType::Int64 : DType::String;
}

void Lookup::expect_vocabulary() const {
  require(is_adapted() || stand_in_for_unknown(),
          "it has no vocabulary yet; adapt it, or train the model");
}

Array Lookup::encode(const Array& x) const {
  expect_vocabulary();
  std::vector<int32_t> ids;
  for (const std::string& token : tokens_of(x)) ids.push_back(vocabulary_.id_of(token));
  return {ids, x.shape()};
}

Tensors Lookup::call(const Tensors& inputs, const CallOptions& options) {
  return encode_ids(codes_of(inputs, options));
}

int64_t Lookup::depth() const {
  const VocabularyRules& rules = vocabulary_.rules();
  const std::optional<int64_t> depth = rules.pad_to_max_tokens ? rules.max_tokens
                                       : is_adapted()          ? vocabulary_.size()
                                                               : promised_size_;
  if (!depth) {
    fail(
        "its vocabulary decides the width of its output, and it has none. Adapt it first, or give "
        "max_tokens and pad_to_max_tokens");
  }
  fixed_depth_ = depth;
  return *depth;
}

Array Lookup::padded_idf_weights() const {
  std::vector<float> weights(vocabulary_.idf_weights().begin(), vocabulary_.idf_weights().end());
  weights.resize(depth());
  return Array(weights);
}

Tensor Lookup::encode_ids(const Tensor& ids) const {
  const std::string& mode = vocabulary_.rules().output_mode;
  if (mode == "int") return ids;
  if (mode == "one_hot") return encode_categories(ids, mode, depth(), compute_dtype());
  return output_of_counts(encode_categories(ids, "count", depth(), DType::Float32));
}

Tensor Lookup::output_of_counts(const Tensor& counts) const {
  const std::string& mode = vocabulary_.rules().output_mode;
  if (mode == "multi_hot") return cast(counts > 0, compute_dtype());
  // A file may still be about to give the weights, so there is nothing to allocate yet.
  const bool weighs = mode == "tf_idf" && !stand_in_for_unknown();
  return cast(weighs ? cast(counts, DType::Float32) * constant(padded_idf_weights()) : counts,
              compute_dtype());
}

std::vector<std::vector<std::string>> Lookup::documents_of(const Array& x) const {
  require(!x.shape().empty(), "expected rows of tokens, got a single one");
  std::vector<std::vector<std::string>> documents;
  for (int64_t row = 0; row < x.shape()[0]; ++row) documents.push_back(tokens_of(x.row(row)));
  return documents;
}

std::unique_ptr<Adaptation> Lookup::start_adapting() { return std::make_unique<Counting>(*this); }

void Lookup::set_vocabulary(Vocabulary vocabulary) {
  require(vocabulary.rules().pad_to_max_tokens ||
              vocabulary.size() == fixed_depth_.value_or(vocabulary.size()),
          "its output has {} classes, but the new vocabulary has {}. Give pad_to_max_tokens",
          fixed_depth_.value_or(0), vocabulary.size());
  vocabulary_ = std::move(vocabulary);
  promised_size_.reset();
  ++state_of(*this).revision;
}

VocabularyLayer::VocabularyLayer(const Layer& layer) : HostLayer(layer) {
  require(as_lookup(layer) != nullptr, "layer \"{}\" is a {}, which has no vocabulary",
          layer.name(), layer.class_name());
}

void VocabularyLayer::adapt(const Array& x) const { adapt_layer(*this, x); }

void VocabularyLayer::adapt(const Dataset& batches) const { adapt_layer(*this, batches); }

std::vector<std::string> VocabularyLayer::get_vocabulary(bool include_special_tokens) const {
  const Vocabulary& vocabulary = as_lookup(*this)->vocabulary();
  if (!include_special_tokens || vocabulary.tokens().empty()) return vocabulary.tokens();
  std::vector<std::string> tokens = vocabulary.special_tokens();
  append(tokens, vocabulary.tokens());
  return tokens;
}

}  // namespace lockstep
