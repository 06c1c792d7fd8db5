#pragma once

#include "formats/hdf5/reader.h"
#include "formats/hdf5/writer.h"
#include "formats/legacy/upgrade.h"

// The weights of a legacy HDF5 file. Each layer of the model has a group of its name, and
// attributes list the layers and their arrays in order.
namespace lockstep {

enum class MatchLayers : std::uint8_t { ByName, ByOrder };

bool has_named_weights(const Hdf5File& file);
/// Changes no weight unless all of them fit. Returns them in the file's order.
std::vector<NamedWeight> read_named_weights(const Hdf5File& file, const Layer& network,
                                            MatchLayers match);
void write_named_weights(Hdf5Writer& file, const Layer& network);

std::vector<LazyArray> find_listed_arrays(const Hdf5File& file, const std::string& group);
/// A name that repeats gets a number.
void write_listed_arrays(Hdf5Writer& file, const std::string& group, std::vector<std::string> names,
                         const std::vector<LazyArray>& arrays);

}  // namespace lockstep
