#include <numeric>

#include "nn/layers/categories/lookup.h"

namespace lockstep {
namespace {

constexpr int kLongestNgram = 64;

using Words = std::vector<std::string>;

/// Keras's three steps from a text to its tokens. Letter case, punctuation and spaces are those of
/// ASCII, whatever the locale.
class Tokenizer {
 public:
  explicit Tokenizer(const TextVectorizationOptions& options)
      : lowers_(options.standardize.value_or("").starts_with("lower")),
        strips_(options.standardize.value_or("").ends_with("strip_punctuation")),
        split_(options.split.value_or("")),
        ngrams_(options.ngrams.sizes) {}

  bool splits() const { return !split_.empty(); }

  /// Without splitting, each text is one word.
  Words operator()(std::span<const std::string> texts) const {
    Words words;
    for (const std::string& text : texts) add_words(standardized(text), words);
    if (ngrams_ == std::vector{1}) return words;
    Words tokens;
    for (const size_t size : ngrams_) {
      for (size_t first = 0; first + size <= words.size(); ++first) {
        std::string& token = tokens.emplace_back(words[first]);
        for (size_t i = 1; i < size; ++i) (token += ' ') += words[first + i];
      }
    }
    return tokens;
  }

  /// Of so many words.
  int64_t count_tokens(int64_t words) const {
    int64_t count = 0;
    for (const int size : ngrams_) count += std::max<int64_t>(words - size + 1, 0);
    return count;
  }

 private:
  std::string standardized(const std::string& text) const {
    std::string result;
    for (const char c : text) {
      const bool is_upper = c >= 'A' && c <= 'Z';
      const bool is_alphanumeric = is_upper || (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
      if (strips_ && c > ' ' && c <= '~' && !is_alphanumeric) continue;
      result += lowers_ && is_upper ? static_cast<char>(c - 'A' + 'a') : c;
    }
    return result;
  }

  void add_words(const std::string& text, Words& words) const {
    if (!splits()) return words.push_back(text);
    const bool by_character = split_ == "character";
    bool is_in_word = false;
    for (const char c : text) {
      if (!by_character && (c == ' ' || (c >= '\t' && c <= '\r'))) {
        is_in_word = false;
        continue;
      }
      const bool continues_character = (static_cast<unsigned char>(c) & 0xc0U) == 0x80;
      if (!is_in_word || (by_character && !continues_character)) words.emplace_back();
      is_in_word = true;
      words.back() += c;
    }
  }

  bool lowers_;
  bool strips_;
  std::string split_;
  std::vector<int> ngrams_;
};

/// Its codes are the ids of each text's tokens, or in the modes that count them, the counts.
class TextVectorizationLayer : public Lookup {
 public:
  explicit TextVectorizationLayer(const TextVectorizationOptions& options)
      : Lookup("TextVectorization", options,
               VocabularyRules{.max_tokens = options.max_tokens,
                               .mask_token = "",
                               .oov_token = "[UNK]",
                               .output_mode = options.output_mode,
                               .pad_to_max_tokens = options.pad_to_max_tokens}),
        tokenizer_(options),
        length_(options.output_sequence_length),
        counts_(options.output_mode != "int" && options.output_mode != "one_hot") {
    require(!length_ || options.output_mode == "int",
            "TextVectorization: output_sequence_length needs the output_mode int");
  }

  Shape shape_of_codes(const Shape& input) const override {
    const int64_t length =
        tokenizer_.splits() ? kUnknown : tokenizer_.count_tokens(width_of(input));
    return documents_in(input) + Shape{counts_ ? depth() : length_.value_or(length)};
  }

  Array encode(const Array& x) const override {
    expect_vocabulary();
    const std::vector<Words> documents = documents_of(x);
    Shape shape = shape_of_codes(x.shape());
    if (shape.back() == kUnknown) {
      shape.back() = 1;
      for (const Words& tokens : documents)
        shape.back() = std::max(shape.back(), std::ssize(tokens));
    }
    const int64_t width = shape.back();
    Array codes = Array::full(shape, counts_ ? 0 : vocabulary().rules().mask_id(), DType::Int32);
    auto* row = codes.data<int32_t>();
    for (const Words& tokens : documents) {
      for (int64_t i = 0; i < std::ssize(tokens) && (counts_ || i < width); ++i) {
        const int32_t id = vocabulary().id_of(tokens[i]);
        if (!counts_) row[i] = id;
        if (counts_ && id >= 0) ++row[id];
      }
      row += width;
    }
    return codes;
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    const Tensor codes = codes_of(inputs, options);
    return counts_ ? output_of_counts(codes) : encode_ids(codes);
  }

  std::vector<std::string> idf_paths() const override {
    return {"vars/idf_weights", "_lookup_layer/vars/idf_weights"};
  }

 private:
  /// The texts of a document: one, or without splitting those along the last axis.
  int64_t width_of(const Shape& input) const {
    const int64_t width = input.rank() > 1 ? input.back() : 1;
    require(!input.empty() && (width == 1 || !tokenizer_.splits()),
            "expected one text in each row, of shape (batch) or (batch, 1), got {}", input);
    return width;
  }

  Shape documents_in(const Shape& input) const {
    width_of(input);
    return input.rank() > 1 ? input.axes(0, -1) : input;
  }

  std::vector<Words> documents_of(const Array& x) const override {
    const int64_t width = width_of(x.shape());
    std::vector<Words> documents;
    for (int64_t first = 0; first < x.size(); first += width)
      documents.push_back(tokenizer_({x.texts() + first, static_cast<size_t>(width)}));
    return documents;
  }

  Tokenizer tokenizer_;
  std::optional<int64_t> length_;
  bool counts_;
};

/// Keras describes a function of the user's with an object.
void step_field(Fields& field, const char* key, std::optional<std::string>& step,
                std::vector<std::string> choices) {
  if (Config stored; field.reading()) {
    field(key, stored);
    require(!stored.is_object(), "its {} is Python code, which is never run. Choose among {}", key,
            join(choices));
  }
  field(key, step, Rule::one_of(std::move(choices)));
}

}  // namespace

Ngrams::Ngrams(int longest) {
  require(longest >= 1 && longest <= kLongestNgram, "ngrams must be from 1 to {}, got {}",
          kLongestNgram, longest);
  sizes.resize(longest);
  std::iota(sizes.begin(), sizes.end(), 1);
}

Config Ngrams::to_config() const {
  require(!sizes.empty() && sizes.size() <= kLongestNgram, "expected 1 to {} sizes, got {}",
          kLongestNgram, sizes.size());
  return sizes == std::vector{1} ? Config() : detail::encode(sizes);
}

Ngrams Ngrams::from_config(const Config& config) {
  if (config.is_object()) return from_config(config["config"]);
  if (!config.is_list()) return Ngrams(config.is_null() ? 1 : detail::decode<int>(config));
  Ngrams listed;
  listed.sizes = detail::decode<std::vector<int>>(config);
  return listed;
}

void TextVectorizationOptions::fields(Fields& field) {
  vocabulary_fields(field, *this);
  step_field(field, "standardize", standardize,
             {"lower_and_strip_punctuation", "lower", "strip_punctuation"});
  step_field(field, "split", split, {"whitespace", "character"});
  field("ngrams", ngrams, {.minimum = 1, .maximum = kLongestNgram});
  field("output_sequence_length", output_sequence_length, class_count_rule());
  field.fixed("ragged", false);
  field.fixed("encoding", "utf-8");
}

TextVectorization::TextVectorization(const Options& options)
    : VocabularyLayer(Layer(TextVectorizationLayer(options))) {}

}  // namespace lockstep
