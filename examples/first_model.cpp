#include <lockstep/lockstep.h>

namespace ls = lockstep;

int main() {
  auto inputs = ls::Input({5, 3});
  auto encoded = ls::LSTM({.units = 10})(inputs);
  ls::Model model(inputs, ls::Dense({.units = 1, .activation = "sigmoid"})(encoded));
  model.compile({.optimizer = ls::RMSprop({.learning_rate = 0.05}),
                 .loss = ls::BinaryCrossentropy(),
                 .strategy = ls::Strategy::on("cpu")});  // the only line that knows about hardware

  auto x = ls::random_uniform({100, 5, 3}, /*seed=*/1);  // stand-ins for your data
  auto y = ls::random_uniform({100, 1}, /*seed=*/2);
  model.fit(x, y, {.batch_size = 16, .epochs = 3});
  model.save("run/model.keras");  // Keras loads it, and so does ls::load_model
}
