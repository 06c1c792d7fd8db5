#pragma once

#include "nn/adaptable.h"
#include "nn/host_stage.h"
#include "nn/layers/categories/encoding.h"
#include "nn/layers/categories/vocabulary.h"

namespace lockstep {

/// A layer with a vocabulary. Its config holds that, so every format of file does.
class Lookup : public BuiltIn, public Encoder, public Adaptable {
 public:
  template <class Options>
  Lookup(const std::string& class_name, Options options, const VocabularyRules& rules)
      : BuiltIn(class_name, options.name), vocabulary_(with_context(class_name, [&] {
          std::vector<std::string> tokens;
          for (const auto& token : std::exchange(options.vocabulary, {}))
            tokens.push_back(text("{}", token));
          std::vector<double> idf_weights = std::exchange(options.idf_weights, {});
          options_ = Fields::write(options);
          Vocabulary given(rules);
          if (!tokens.empty()) given.assign(std::move(tokens), std::move(idf_weights));
          return given;
        })) {
    if (!Lookup::is_adapted() && options.vocabulary_size > rules.first_token_id())
      promised_size_ = options.vocabulary_size;
  }

  Config config() const override;
  Tensors call(const Tensors& inputs, const CallOptions& options) override;

  DType input_dtype() const override;
  Array encode(const Array& x) const override;

  bool is_adapted() const override { return !vocabulary_.tokens().empty(); }
  std::unique_ptr<Adaptation> start_adapting() override;

  const Vocabulary& vocabulary() const { return vocabulary_; }
  /// The number of ids that its options state, while it has no vocabulary.
  std::optional<int64_t> promised_size() const { return promised_size_; }
  /// Throws if that would change the width of an output that other layers may be built for.
  void set_vocabulary(Vocabulary vocabulary);
  /// Where a weights file has its idf_weights, below its folder.
  virtual std::vector<std::string> idf_paths() const { return {"vars/idf_weights"}; }
  /// One for each class of the output.
  Array padded_idf_weights() const;

 protected:
  /// The tokens of each row.
  virtual std::vector<std::vector<std::string>> documents_of(const Array& x) const;
  /// The number of classes, outside the mode "int".
  int64_t depth() const;
  /// Throws unless there is a vocabulary, or only shapes are being worked out.
  void expect_vocabulary() const;
  Tensor encode_ids(const Tensor& ids) const;
  /// In the mode "tf_idf", these are weighed.
  Tensor output_of_counts(const Tensor& counts) const;

 private:
  class Counting;

  Config options_;
  Vocabulary vocabulary_;
  std::optional<int64_t> promised_size_;
  /// What `depth` has told.
  mutable std::optional<int64_t> fixed_depth_;
};

/// Null for other layers.
Lookup* as_lookup(const Layer& layer);

/// The options that all three classes have.
template <class Options>
void vocabulary_fields(Fields& field, Options& options) {
  field("max_tokens", options.max_tokens, {.minimum = 2, .maximum = INT32_MAX});
  field("output_mode", options.output_mode,
        Rule::one_of({"int", "one_hot", "multi_hot", "count", "tf_idf"}));
  field("pad_to_max_tokens", options.pad_to_max_tokens);
  if (Config stored; field.reading()) {
    field("vocabulary", stored);
    require(!stored.is_text(),
            "its vocabulary is the file {}, and no model may open another. Give the layer a list",
            stored);
  }
  list_field(field, "vocabulary", options.vocabulary);
  list_field(field, "idf_weights", options.idf_weights);
  field("vocabulary_size", options.vocabulary_size, {.minimum = 0, .maximum = INT32_MAX});
  field.ignore({"sparse", "has_input_vocabulary"});
}

}  // namespace lockstep
