#include "formats/vocabularies.h"

#include "formats/keras_weights.h"
#include "nn/layers/categories/lookup.h"

namespace lockstep {
namespace {

/// Windows ends each line but the last with CR LF.
std::vector<std::string> lines_of_vocabulary(std::string_view contents) {
  constexpr int64_t kMostTokens = 1 << 24;
  const int64_t breaks = std::ranges::count(contents, '\n');
  require(breaks < kMostTokens, "it has more than the limit of {} lines", kMostTokens);
  int64_t pairs = 0;
  for (size_t at = 0; (at = contents.find("\r\n", at)) != std::string_view::npos; ++at) ++pairs;
  const std::string_view line_end = pairs == breaks ? "\r\n" : "\n";
  std::vector<std::string> lines;
  for (size_t end = 0; end != std::string_view::npos;) {
    end = contents.find(line_end);
    lines.emplace_back(contents.substr(0, end));
    contents.remove_prefix(std::min(lines.back().size() + line_end.size(), contents.size()));
  }
  return lines;
}

void read_vocabulary(Lookup& lookup, std::string_view contents, const Hdf5File& weights,
                     const std::string& folder) {
  Vocabulary vocabulary(lookup.vocabulary().rules());
  std::vector<std::string> tokens = lines_of_vocabulary(contents);
  const std::optional<int64_t> size = lookup.promised_size();
  if (tokens.back().empty() && size != std::ssize(tokens)) tokens.pop_back();
  if (!size && std::ssize(tokens) <= vocabulary.size()) return;
  require(size.value_or(std::ssize(tokens)) == std::ssize(tokens),
          "it has {} lines for {} tokens. If a token holds a line break, give the layer its "
          "vocabulary as an argument",
          tokens.size(), size.value_or(0));
  std::vector<double> idf_weights;
  if (vocabulary.rules().output_mode == "tf_idf") {
    idf_weights = weights.read(folder + lookup.idf_paths()[0]).to_vector<double>();
    // Without those that pad it to max_tokens.
    idf_weights.resize(std::min(idf_weights.size(), tokens.size()));
  }
  vocabulary.assign(std::move(tokens), std::move(idf_weights));
  lookup.set_vocabulary(std::move(vocabulary));
}

}  // namespace

void read_vocabularies(const KerasArchive& archive, const Hdf5File& weights, const Layer& network,
                       const Config& config) {
  const auto lacks_one = [](const Layer& layer) {
    return as_lookup(layer) != nullptr && !as_lookup(layer)->is_adapted();
  };
  if (std::ranges::none_of(flatten_layers(network), lacks_one)) return;
  for (const PlacedLayer& placed : place_layers(weights, network, config)) {
    if (!lacks_one(placed.layer)) continue;
    with_context(text("the vocabulary of layer \"{}\"", placed.layer.name()), [&] {
      if (const auto contents = archive.read_asset(placed.folder + "vocabulary.txt"))
        read_vocabulary(*as_lookup(placed.layer), *contents, weights, placed.folder);
    });
  }
  expect_vocabularies(network);
}

void expect_vocabularies(const Layer& network) {
  for (const Layer& layer : flatten_layers(network)) {
    const Lookup* const lookup = as_lookup(layer);
    require(lookup == nullptr || !lookup->promised_size(),
            "it lacks the vocabulary of layer \"{}\". Keras keeps one that it adapted only in the "
            "assets of a .keras file",
            layer.name());
  }
}

void write_idf_weights(Hdf5Writer& file, const Layer& layer, const std::string& folder) {
  const Lookup* const lookup = as_lookup(layer);
  if (lookup == nullptr || lookup->vocabulary().idf_weights().empty()) return;
  const Array weights = lookup->padded_idf_weights();
  for (const std::string& path : lookup->idf_paths()) file.write(folder + path, weights);
}

}  // namespace lockstep
