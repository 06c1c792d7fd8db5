#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/numbers.h"

namespace lockstep {

/// How tokens get their ids. Integers are held as their decimal text, which is also what Keras
/// hashes and saves.
struct VocabularyRules {
  bool has_integers = false;
  std::optional<int64_t> max_tokens{};
  int64_t num_oov_indices = 1;
  std::optional<std::string> mask_token{};
  std::optional<std::string> oov_token{};
  std::string output_mode = "int";
  bool pad_to_max_tokens = false;
  /// Otherwise an unknown integer goes by its remainder.
  bool hashes_unknown = true;
  std::vector<int64_t> salt{};

  /// The ids are the mask's, if they are the output; then those of unknown tokens; then the others.
  int64_t first_oov_id() const { return mask_token && output_mode == "int" ? 1 : 0; }
  int64_t first_token_id() const { return first_oov_id() + num_oov_indices; }
  /// That of the mask token, which outside the mode "int" counts for no class.
  int32_t mask_id() const { return output_mode == "int" ? 0 : -1; }
};

class Vocabulary {
 public:
  explicit Vocabulary(VocabularyRules rules);

  const VocabularyRules& rules() const { return rules_; }
  /// Without the special ones.
  const std::vector<std::string>& tokens() const { return tokens_; }
  /// One for each id. Empty outside the mode "tf_idf".
  const std::vector<double>& idf_weights() const { return idf_weights_; }
  int64_t size() const { return rules_.first_token_id() + std::ssize(tokens_); }
  /// Those of the ids before the first token's.
  std::vector<std::string> special_tokens() const;

  /// `tokens` may start with the special ones. `idf_weights` go with them, one by one.
  void assign(std::vector<std::string> tokens, std::vector<double> idf_weights);
  /// Throws for an unknown token if those have no id.
  int32_t id_of(const std::string& token) const;

 private:
  VocabularyRules rules_;
  std::vector<std::string> tokens_;
  std::vector<double> idf_weights_;
  std::unordered_map<std::string, int32_t> ids_;
};

/// Finds a vocabulary as Keras's `adapt` does.
class TokenCounts {
 public:
  void add_document(std::span<const std::string> tokens);
  /// The commonest tokens first, and of those that tie, the largest.
  Vocabulary finish(const VocabularyRules& rules) const;

 private:
  struct Count {
    int64_t uses = 0;
    int64_t documents = 0;
    int64_t last_document = -1;
  };

  std::unordered_map<std::string, Count> counts_;
  int64_t documents_ = 0;
};

/// Throws unless the token is an integer as std::to_string writes it.
int64_t integer_token(const std::string& token);

}  // namespace lockstep
