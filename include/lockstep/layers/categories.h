#pragma once

#include "lockstep/dataset.h"
#include "lockstep/layers/values.h"

// Layers that turn texts, ids and measurements into classes. An `output_mode` is "int", for int32
// ids; or "one_hot", "multi_hot" or "count"; or for a layer with a vocabulary, "tf_idf".
namespace lockstep {

/// A layer that reads an input of its model on the host. `fit`, `evaluate` and `predict` do that as
/// they read their data, so no device ever sees a text.
struct HostLayer : Layer {
  /// Also for a layer of a loaded model. Throws unless it is of such a class.
  explicit HostLayer(const Layer& layer);

  /// Its output for a batch, outside any model: for a `Dataset::map`, or a loop of your own.
  Array transform(const Array& x) const;
};

/// A StringLookup, an IntegerLookup or a TextVectorization.
struct VocabularyLayer : HostLayer {
  explicit VocabularyLayer(const Layer& layer);

  /// Takes the commonest tokens of the data.
  void adapt(const Array& x) const;
  void adapt(const Dataset& batches) const;
  /// The token of each id, integers in decimal. Empty until it is given or adapted.
  std::vector<std::string> get_vocabulary(bool include_special_tokens = true) const;
};

struct StringLookupOptions {
  /// The most ids, with those of the mask and of unknown tokens.
  std::optional<std::int64_t> max_tokens{};
  /// Unknown tokens are hashed to so many ids. With 0, one is an error.
  std::int64_t num_oov_indices = 1;
  std::optional<std::string> mask_token{};
  std::optional<std::string> oov_token = "[UNK]";
  /// Without one, call `adapt` or let `fit` do so.
  std::vector<std::string> vocabulary{};
  std::vector<double> idf_weights{};
  std::string output_mode = "int";
  bool pad_to_max_tokens = false;
  std::vector<std::int64_t> salt{};
  /// The number of ids of a vocabulary that is still to come.
  std::optional<std::int64_t> vocabulary_size{};
  std::string name{};
  void fields(Fields& field);
};
struct StringLookup : VocabularyLayer {
  using Options = StringLookupOptions;
  explicit StringLookup(const Options& options = {});
};

struct IntegerLookupOptions {
  std::optional<std::int64_t> max_tokens{};
  std::int64_t num_oov_indices = 1;
  std::optional<std::int64_t> mask_token{};
  std::optional<std::int64_t> oov_token = -1;
  std::vector<std::int64_t> vocabulary{};
  std::vector<double> idf_weights{};
  /// From ids to tokens.
  bool invert = false;
  std::string output_mode = "int";
  bool pad_to_max_tokens = false;
  /// Or "farmhash".
  std::string oov_method = "floormod";
  std::vector<std::int64_t> salt{};
  std::optional<std::int64_t> vocabulary_size{};
  std::string name{};
  void fields(Fields& field);
};
/// After another layer it runs on the device, on int32.
struct IntegerLookup : VocabularyLayer {
  using Options = IntegerLookupOptions;
  explicit IntegerLookup(const Options& options = {});
};

/// How many words make a token: any number up to one, or those of a list.
struct Ngrams {
  Ngrams(int longest = 1);
  Ngrams(std::initializer_list<int> listed) : sizes(listed) {}

  Config to_config() const;
  static Ngrams from_config(const Config& config);

  std::vector<int> sizes;
};

struct TextVectorizationOptions {
  std::optional<std::int64_t> max_tokens{};
  /// Or "lower", "strip_punctuation" or none. As in Keras, these know only ASCII.
  std::optional<std::string> standardize = "lower_and_strip_punctuation";
  /// Or "character" or none.
  std::optional<std::string> split = "whitespace";
  Ngrams ngrams{};
  std::string output_mode = "int";
  /// Without it, a batch is as long as its longest text, and each new length costs a compilation.
  std::optional<std::int64_t> output_sequence_length{};
  bool pad_to_max_tokens = false;
  std::vector<std::string> vocabulary{};
  std::vector<double> idf_weights{};
  std::optional<std::int64_t> vocabulary_size{};
  std::string name{};
  void fields(Fields& field);
};
struct TextVectorization : VocabularyLayer {
  using Options = TextVectorizationOptions;
  explicit TextVectorization(const Options& options = {});
};

struct HashingOptions {
  std::int64_t num_bins = 0;
  /// A text or an integer, which gets bin 0 to itself.
  Config mask_value{};
  /// One or two numbers, the key of SipHash. Without them, the hash is FarmHash.
  std::vector<std::int64_t> salt{};
  std::string output_mode = "int";
  std::string name{};
  void fields(Fields& field);
};
struct Hashing : HostLayer {
  using Options = HashingOptions;
  explicit Hashing(const Options& options);
};

struct CategoryEncodingOptions {
  std::int64_t num_tokens = 0;
  std::string output_mode = "multi_hot";
  std::string name{};
  void fields(Fields& field);
};
/// A call may give the tensor "count_weights". An id out of range counts for no class.
struct CategoryEncoding : Layer {
  using Options = CategoryEncodingOptions;
  explicit CategoryEncoding(const Options& options);
};

struct DiscretizationOptions {
  /// Give these, or `num_bins` and adapt.
  std::vector<double> bin_boundaries{};
  std::optional<std::int64_t> num_bins{};
  /// How far an adapted boundary may lie from its quantile.
  double epsilon = 0.01;
  std::string output_mode = "int";
  std::string name{};
  void fields(Fields& field);
};
struct Discretization : Layer {
  using Options = DiscretizationOptions;
  explicit Discretization(const Options& options);

  /// Takes the boundaries from the quantiles of the data.
  void adapt(const Array& x) const;
  void adapt(const Dataset& batches) const;
};

}  // namespace lockstep
