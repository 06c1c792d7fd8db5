#include "support/models.h"

namespace lockstep {

Model small_model(CompileOptions options) {
  set_random_seed(1);
  Sequential model({Input({3}), Dense({.units = 4, .activation = "tanh"}), Dropout({.rate = 0.25}),
                    Dense({.units = 1})});
  options.optimizer = Adam({.learning_rate = 0.01});
  options.loss = "mse";
  model.compile(options);
  return model;
}

Dataset small_batches(int64_t rows) {
  return Dataset::from_arrays(random_normal({rows, 3}, 1), random_normal({rows, 1}, 2)).batch(2);
}

Model identity_model(const CompileOptions& options) {
  Sequential model(
      {Input({1}), Dense({.units = 1, .use_bias = false, .kernel_initializer = "ones"})});
  model.compile(options);
  return model;
}

Dataset of_unknown_length(const Dataset& data) {
  return Dataset::from_generator([data]() -> Generator {
    return [iterator = data.iterate()]() mutable { return iterator.next(); };
  });
}

}  // namespace lockstep
