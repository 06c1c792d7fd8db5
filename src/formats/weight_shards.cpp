#include "formats/weight_shards.h"

#include <set>

#include "core/fail.h"
#include "lockstep/config.h"

namespace lockstep {

Hdf5File open_weight_shards(const std::string& path) {
  const Config index = Config::parse(read_prefix(path, SIZE_MAX));
  require(index["weight_map"].is_object(),
          "it has no weight_map, so it is not the index of sharded weights");
  std::set<std::string> names;
  // A layer whose weights are in several shards has a list.
  for (const Config& entry : index["weight_map"].items()) {
    for (const Config& name : entry.is_list() ? entry.items() : std::vector<Config>(1, entry))
      names.insert(name.text());
  }
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  Hdf5File weights;
  for (const std::string& name : names) {
    require(!contains(name, '/') && name.ends_with(".weights.h5"),
            "it names the shard \"{}\", but a shard is a .weights.h5 file beside it", name);
    with_context("its shard " + name, [&] {
      const SharedFile shard = open_random(folder + name);
      weights.add_shard(shard, shard->size());
    });
  }
  return weights;
}

}  // namespace lockstep
