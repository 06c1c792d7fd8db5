#include "nn/layers/categories/vocabulary.h"

#include <charconv>
#include <cmath>
#include <numeric>

#include "core/fail.h"
#include "data/readers/text.h"
#include "nn/layers/categories/fingerprints.h"

namespace lockstep {

int64_t integer_token(const std::string& token) {
  int64_t value = 0;
  std::from_chars(token.data(), token.data() + token.size(), value);
  if (std::to_string(value) != token) fail("the token {} is not an integer", in_quotes(token));
  return value;
}

Vocabulary::Vocabulary(VocabularyRules rules) : rules_(std::move(rules)) {
  require(rules_.max_tokens || !rules_.pad_to_max_tokens, "pad_to_max_tokens needs max_tokens");
}

std::vector<std::string> Vocabulary::special_tokens() const {
  std::vector<std::string> special(rules_.first_token_id(), rules_.oov_token.value_or("None"));
  if (rules_.first_oov_id() > 0) special[0] = rules_.mask_token.value_or("");
  return special;
}

void Vocabulary::assign(std::vector<std::string> tokens, std::vector<double> idf_weights) {
  const bool weighs = rules_.output_mode == "tf_idf";
  require(idf_weights.size() == (weighs ? tokens.size() : 0),
          "the output_mode {} needs {} idf_weights, got {}", rules_.output_mode,
          weighs ? tokens.size() : 0, idf_weights.size());
  const std::vector<std::string> special = special_tokens();
  if (tokens.size() >= special.size() &&
      std::equal(special.begin(), special.end(), tokens.begin())) {
    tokens.erase(tokens.begin(), tokens.begin() + std::ssize(special));
  } else if (!idf_weights.empty()) {
    const double total = std::accumulate(idf_weights.begin(), idf_weights.end(), 0.0);
    idf_weights.insert(idf_weights.begin(), special.size(),
                       total / static_cast<double>(idf_weights.size()));
  }
  const int64_t size = std::ssize(special) + std::ssize(tokens);
  require(tokens.empty() || size <= rules_.max_tokens.value_or(INT32_MAX),
          "the vocabulary has {} ids, but max_tokens is {}", size,
          rules_.max_tokens.value_or(INT32_MAX));
  std::unordered_map<std::string, int32_t> ids(tokens.size());
  for (const std::string& token : tokens) {
    if (rules_.has_integers) integer_token(token);
    if (!is_utf8(token)) fail("the token {} is not UTF-8 text", in_quotes(token));
    if (token == rules_.mask_token)
      fail("the mask token {} may only start the vocabulary", in_quotes(token));
    if (!ids.emplace(token, static_cast<int32_t>(special.size() + ids.size())).second)
      fail("the vocabulary holds {} twice", in_quotes(token));
  }
  for (double& weight : idf_weights) weight = static_cast<float>(weight);
  tokens_ = std::move(tokens);
  idf_weights_ = std::move(idf_weights);
  ids_ = std::move(ids);
}

int32_t Vocabulary::id_of(const std::string& token) const {
  if (token == rules_.mask_token) return rules_.mask_id();
  if (const auto known = ids_.find(token); known != ids_.end()) return known->second;
  const int64_t bins = rules_.num_oov_indices;
  if (bins == 0) fail("{} is not in its vocabulary, and num_oov_indices is 0", in_quotes(token));
  const int64_t bin = bins == 1               ? 0
                      : rules_.hashes_unknown ? hash_to_bin(token, bins, rules_.salt)
                                              : (integer_token(token) % bins + bins) % bins;
  return static_cast<int32_t>(rules_.first_oov_id() + bin);
}

void TokenCounts::add_document(std::span<const std::string> tokens) {
  for (const std::string& token : tokens) {
    Count& count = counts_[token];
    ++count.uses;
    if (std::exchange(count.last_document, documents_) != documents_) ++count.documents;
  }
  ++documents_;
}

Vocabulary TokenCounts::finish(const VocabularyRules& rules) const {
  struct Ranked {
    int64_t uses;
    int64_t value;
    const std::string* token;
    int64_t documents;
  };
  std::vector<Ranked> ranked;
  for (const auto& [token, count] : counts_) {
    if (token != rules.mask_token && token != rules.oov_token)
      ranked.push_back(
          {count.uses, rules.has_integers ? integer_token(token) : 0, &token, count.documents});
  }
  std::sort(ranked.begin(), ranked.end(), [](const Ranked& a, const Ranked& b) {
    return std::tie(a.uses, a.value, *a.token) > std::tie(b.uses, b.value, *b.token);
  });
  const int64_t room = rules.max_tokens.value_or(INT32_MAX) - rules.first_token_id();
  require(!ranked.empty(), "the data holds no token");
  require(room > 0, "max_tokens leaves no room beside the {} special ids", rules.first_token_id());
  ranked.resize(std::min(room, std::ssize(ranked)));
  std::vector<std::string> tokens;
  std::vector<double> idf_weights;
  for (const Ranked& entry : ranked) {
    tokens.push_back(*entry.token);
    if (rules.output_mode != "tf_idf") continue;
    idf_weights.push_back(
        std::log(1 + static_cast<double>(documents_) / static_cast<double>(1 + entry.documents)));
  }
  Vocabulary vocabulary(rules);
  vocabulary.assign(std::move(tokens), std::move(idf_weights));
  return vocabulary;
}

}  // namespace lockstep
