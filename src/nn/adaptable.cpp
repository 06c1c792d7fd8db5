#include "nn/adaptable.h"

#include "core/fail.h"

namespace lockstep {

Adaptable* as_adaptable(const Layer& layer) {
  return dynamic_cast<Adaptable*>(&layer.definition());
}

void adapt_layer(const Layer& layer, const Dataset& batches) {
  with_context(text("adapting layer \"{}\"", layer.name()), [&] {
    require(batches.size() != Dataset::kInfinite, "the data never ends; use take()");
    std::unique_ptr<Adaptation> adaptation;
    for (const Element& batch : batches) {
      const Array& x = batch.x;
      layer.build({x.shape().with(0, kUnknown)});
      if (!adaptation) adaptation = as_adaptable(layer)->start_adapting();
      adaptation->add(x);
    }
    if (!adaptation) fail("the data is empty");
    adaptation->finish();
  });
}

void adapt_layer(const Layer& layer, const Array& x) {
  constexpr std::int64_t kRowsAtOnce = 256;
  adapt_layer(layer, Dataset::from_arrays(x).batch(kRowsAtOnce));
}

}  // namespace lockstep
