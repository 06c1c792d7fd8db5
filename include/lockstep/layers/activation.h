#pragma once

#include "lockstep/layer.h"

namespace lockstep {

struct ActivationOptions {
  ActivationFunction activation{};
  std::string name{};
  void fields(Fields& field);
};
struct Activation : Layer {
  using Options = ActivationOptions;
  explicit Activation(const Options& options);
};

struct ReLUOptions {
  std::optional<double> max_value{};
  double negative_slope = 0;
  double threshold = 0;
  std::string name{};
  void fields(Fields& field);
};
struct ReLU : Layer {
  using Options = ReLUOptions;
  explicit ReLU(const Options& options = {});
};

struct LeakyReLUOptions {
  double negative_slope = 0.3;
  std::string name{};
  void fields(Fields& field);
};
struct LeakyReLU : Layer {
  using Options = LeakyReLUOptions;
  explicit LeakyReLU(const Options& options = {});
};

struct PReLUOptions {
  Initializer alpha_initializer = "zeros";
  Regularizer alpha_regularizer{};
  Constraint alpha_constraint{};
  /// The axes along which one slope serves all positions. They count from 1.
  std::optional<Axes> shared_axes{};
  std::string name{};
  void fields(Fields& field);
};
struct PReLU : Layer {
  using Options = PReLUOptions;
  explicit PReLU(const Options& options = {});
};

struct ELUOptions {
  double alpha = 1;
  std::string name{};
  void fields(Fields& field);
};
struct ELU : Layer {
  using Options = ELUOptions;
  explicit ELU(const Options& options = {});
};

struct SoftmaxOptions {
  Axes axis = {-1};
  std::string name{};
  void fields(Fields& field);
};
/// Masked positions get 0.
struct Softmax : Layer {
  using Options = SoftmaxOptions;
  explicit Softmax(const Options& options = {});
};

}  // namespace lockstep
