#include <bit>

#include "nn/layers/categories/lookup.h"

// StringLookup and IntegerLookup.
namespace lockstep {
namespace {

template <class Options>
VocabularyRules lookup_rules(const Options& options) {
  const auto as_text = [](const auto& token) {
    return token ? std::optional(text("{}", *token)) : std::nullopt;
  };
  VocabularyRules rules{.max_tokens = options.max_tokens,
                        .num_oov_indices = options.num_oov_indices,
                        .mask_token = as_text(options.mask_token),
                        .oov_token = as_text(options.oov_token),
                        .output_mode = options.output_mode,
                        .pad_to_max_tokens = options.pad_to_max_tokens,
                        .salt = options.salt};
  if constexpr (requires { options.oov_method; }) {
    rules.has_integers = true;
    rules.hashes_unknown = options.oov_method == "farmhash";
  }
  return rules;
}

template <class Options>
void lookup_fields(Fields& field, Options& options) {
  constexpr double kMostOovIndices = 1 << 20;
  vocabulary_fields(field, options);
  field("num_oov_indices", options.num_oov_indices, {.minimum = 0, .maximum = kMostOovIndices});
  field("mask_token", options.mask_token);
  field("oov_token", options.oov_token);
  salt_field(field, options.salt);
}

class IntegerLookupLayer : public Lookup {
 public:
  explicit IntegerLookupLayer(const IntegerLookupOptions& options)
      : Lookup("IntegerLookup", options, lookup_rules(options)), inverts_(options.invert) {
    require(!inverts_ || options.output_mode == "int",
            "IntegerLookup: invert needs the output_mode int");
  }

  bool runs_on_host() const override { return !inverts_; }
  // Ids that come as floats would lose digits in bfloat16.
  bool autocasts() const override { return false; }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    if (const Tensor codes = find_codes(inputs, options); codes.defined()) return encode_ids(codes);
    expect_vocabulary();
    const Tensor x = cast(inputs, DType::Int32);
    return inverts_ ? tokens_of_ids(x) : encode_ids(search(x));
  }

 private:
  static Tensor table_of(const std::vector<int64_t>& values) {
    return constant(Array(values).astype(DType::Int32));
  }

  Tensor tokens_of_ids(const Tensor& ids) const {
    const VocabularyRules& rules = vocabulary().rules();
    const int64_t unknown = integer_token(rules.oov_token.value_or("-1"));
    std::vector<int64_t> tokens(rules.first_token_id(), unknown);
    for (const std::string& token : vocabulary().tokens()) tokens.push_back(integer_token(token));
    if (rules.mask_token) tokens[0] = integer_token(*rules.mask_token);
    const Tensor inside = clip(ids, 0, tokens.size() - 1);
    return where(equal(inside, ids), take(table_of(tokens), inside), unknown);
  }

  /// A binary search, of as many steps as the number of tokens has bits.
  Tensor search(const Tensor& x) const {
    const VocabularyRules& rules = vocabulary().rules();
    require(!rules.hashes_unknown || rules.num_oov_indices < 2,
            "the oov_method farmhash runs on the host, so it must read an input of its model");
    std::map<int64_t, int64_t> sorted;
    for (const std::string& token : vocabulary().tokens())
      sorted.emplace(integer_token(token), vocabulary().id_of(token));
    if (rules.mask_token) sorted.emplace(integer_token(*rules.mask_token), rules.mask_id());
    std::vector<int64_t> tokens;
    std::vector<int64_t> ids;
    for (const auto& [token, id] : sorted) {
      tokens.push_back(token);
      ids.push_back(id);
    }
    const Tensor table = table_of(tokens);
    Tensor place = zeros(x.shape(), DType::Int32);
    for (size_t step = std::bit_floor(tokens.size()); step > 0; step /= 2) {
      const Tensor further = minimum(place + step, tokens.size() - 1);
      place = where(take(table, further) <= x, further, place);
    }
    const Tensor is_known = equal(take(table, place), x);
    if (rules.num_oov_indices == 0)
      check(is_known, x, "{} is not in the vocabulary, and num_oov_indices is 0");
    return where(is_known, take(table_of(ids), place),
                 mod(x, std::max<int64_t>(rules.num_oov_indices, 1)) + rules.first_oov_id());
  }

  bool inverts_;
};

}  // namespace

void StringLookupOptions::fields(Fields& field) {
  lookup_fields(field, *this);
  field.fixed("invert", false);
  field.fixed("encoding", "utf-8");
  field.ignore({"oov_method"});
}

StringLookup::StringLookup(const Options& options)
    : VocabularyLayer(Layer(Lookup("StringLookup", options, lookup_rules(options)))) {}

void IntegerLookupOptions::fields(Fields& field) {
  lookup_fields(field, *this);
  field("invert", invert);
  field("oov_method", oov_method, Rule::one_of({"floormod", "farmhash"}));
  field.fixed("vocabulary_dtype", "int64");
}

IntegerLookup::IntegerLookup(const Options& options)
    : VocabularyLayer(Layer(IntegerLookupLayer(options))) {}

}  // namespace lockstep
