// A GAN that overrides train_step and keeps fit. It learns to draw points around (2, -1).
//
//     custom_step [DEVICE [REPLICAS]]

#include <lockstep/lockstep.h>

#include <iostream>

namespace ls = lockstep;

class Gan : public ls::Model {
 public:
  Gan() : Model(ls::Sequential({ls::Input({2}), ls::Dense({.units = 2})})) {}

  // Traced once, and then run on the device. It sees the whole batch on any number of replicas.
  ls::Logs train_step(const ls::Batch& batch) override {
    const ls::Tensor real = batch.x;
    const ls::Tensor fake = (*this)(noise_.normal(real.shape()), {.training = true});

    const ls::Tensor critic_loss = judge(real, 1) + judge(fake, 0);
    critic_optimizer_.apply(ls::gradients(critic_loss, critic_.trainable_variables()));
    const ls::Tensor generator_loss = judge(fake, 1);
    optimizer().apply(ls::gradients(generator_loss, trainable_variables()));

    critic_loss_.update_state(critic_loss);
    fake_x_.update_state(ls::slice(fake, 1, 0, 1));
    return {{"critic_loss", critic_loss_.result()}, {"fake_x", fake_x_.result()}};
  }

 private:
  ls::Tensor judge(const ls::Tensor& points, double label) const {
    const ls::Tensor logits = critic_(points, {.training = true});
    return loss_(ls::full(logits.shape(), label), logits);
  }

  ls::Sequential critic_{
      {ls::Input({2}), ls::Dense({.units = 16, .activation = "tanh"}), ls::Dense({.units = 1})}};
  ls::SGD critic_optimizer_{{.learning_rate = 0.2}};
  ls::BinaryCrossentropy loss_{{.from_logits = true}};
  ls::RandomStream noise_;
  ls::Mean critic_loss_;
  ls::Mean fake_x_;
};

int main(int argc, char** argv) try {
  const auto strategy =
      ls::Strategy::on(argc > 1 ? argv[1] : "cpu", {.replicas = argc > 2 ? std::stoi(argv[2]) : 0});

  const ls::Array points = ls::random_normal({1000, 2}, 1);
  for (std::int64_t i = 0; i < points.size(); ++i)
    points.data<float>()[i] += i % 2 == 0 ? 2.0F : -1.0F;

  Gan gan;
  gan.compile({.optimizer = ls::SGD({.learning_rate = 0.05}), .strategy = strategy});
  const ls::History history = gan.fit(points, {.batch_size = 50, .epochs = 8});
  if (strategy.is_chief()) std::cout << "Result: " << history["fake_x"].back() << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
