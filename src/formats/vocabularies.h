#pragma once

#include "formats/hdf5/writer.h"
#include "formats/keras_archive.h"

// Keras keeps a vocabulary that it adapted among the assets of a .keras file, one token in each
// line. We write every vocabulary into its layer's config, where Keras reads it too, since only
// there may a token be empty or hold a line break.
namespace lockstep {

/// Gives the layers those that their configs lack. `config` is the one of the archive.
void read_vocabularies(const KerasArchive& archive, const Hdf5File& weights, const Layer& network,
                       const Config& config);
/// Throws if a layer had a vocabulary when it was saved, and has none now.
void expect_vocabularies(const Layer& network);
/// Keras needs them in the weights file as well. Does nothing for a layer that has none.
void write_idf_weights(Hdf5Writer& file, const Layer& layer, const std::string& folder);

}  // namespace lockstep
