#pragma once

#include <functional>
#include <optional>
#include <string>

#include "lockstep/fields.h"
#include "lockstep/ops.h"

// The small functions that layers take as options. Each comes from a Keras name, such as "relu",
// from one of the classes here, or from a function of your own, which cannot be saved to a file.
namespace lockstep {

/// A function together with the way that Keras writes it in a file.
template <class Result, class... Arguments>
class Described {
 public:
  using Function = std::function<Result(Arguments...)>;

  Described() = default;
  Described(Function function, Config description)
      : function_(std::move(function)), description_(std::move(description)) {}

  explicit operator bool() const { return function_ != nullptr; }
  Result operator()(Arguments... arguments) const { return function_(arguments...); }
  const Config& to_config() const { return description_; }

 protected:
  const Function& function() const { return function_; }

 private:
  Function function_;
  Config description_;
};

class ActivationFunction : public Described<Tensor, const Tensor&> {
 public:
  ActivationFunction(const std::string& name);
  ActivationFunction(const char* name = "linear") : ActivationFunction(std::string(name)) {}
  explicit ActivationFunction(Function function);

  static ActivationFunction from_config(const Config& config);
  bool is(const char* name) const { return to_config() == Config(name); }
};

/// Gives the first values of a weight.
class Initializer : public Described<Array, const Shape&> {
 public:
  using Described::Described;
  Initializer(const char* name) : Initializer(from_config(name)) {}
  explicit Initializer(Function function);

  static Initializer from_config(const Config& config);
  /// What gives, at any later time, the values that a call would give now. Empty unless it is one
  /// of the library's that draw each value on its own.
  std::function<Array()> deferred(const Shape& shape) const;
};

struct ConstantOptions {
  double value = 0;
  void fields(Fields& field);
};
struct Constant : Initializer {
  using Options = ConstantOptions;
  explicit Constant(const Options& options = {});
};

struct RandomUniformOptions {
  double minval = -0.05;
  double maxval = 0.05;
  std::optional<std::int64_t> seed{};
  void fields(Fields& field);
};
struct RandomUniform : Initializer {
  using Options = RandomUniformOptions;
  explicit RandomUniform(const Options& options = {});
};

struct NormalOptions {
  double mean = 0;
  double stddev = 0.05;
  std::optional<std::int64_t> seed{};
  void fields(Fields& field);
};
struct RandomNormal : Initializer {
  using Options = NormalOptions;
  explicit RandomNormal(const Options& options = {});
};
/// Draws again beyond two standard deviations.
struct TruncatedNormal : Initializer {
  using Options = NormalOptions;
  explicit TruncatedNormal(const Options& options = {});
};

/// The names "glorot_uniform", "he_normal", "lecun_normal" and their kin stand for these.
struct VarianceScalingOptions {
  double scale = 1;
  std::string mode = "fan_in";
  std::string distribution = "truncated_normal";
  std::optional<std::int64_t> seed{};
  void fields(Fields& field);
};
struct VarianceScaling : Initializer {
  using Options = VarianceScalingOptions;
  explicit VarianceScaling(const Options& options = {});
};

struct OrthogonalOptions {
  double gain = 1;
  std::optional<std::int64_t> seed{};
  void fields(Fields& field);
};
struct Orthogonal : Initializer {
  using Options = OrthogonalOptions;
  explicit Orthogonal(const Options& options = {});
};

/// A penalty that is added to the loss. By default, none.
class Regularizer : public Described<Tensor, const Tensor&> {
 public:
  using Described::Described;
  Regularizer(const char* name) : Regularizer(from_config(name)) {}
  explicit Regularizer(Function function);

  static Regularizer from_config(const Config& config);
};

struct L1L2Options {
  double l1 = 0;
  double l2 = 0;
  void fields(Fields& field);
};
struct L1L2 : Regularizer {
  using Options = L1L2Options;
  explicit L1L2(const Options& options = {});
};
struct L1 : L1L2 {
  explicit L1(double factor = 0.01) : L1L2({.l1 = factor}) {}
};
struct L2 : L1L2 {
  explicit L2(double factor = 0.01) : L1L2({.l2 = factor}) {}
};

struct OrthogonalRegularizerOptions {
  double factor = 0.01;
  std::string mode = "rows";  ///< Or "columns".
  void fields(Fields& field);
};
/// Pushes the rows or the columns of a matrix to right angles.
struct OrthogonalRegularizer : Regularizer {
  using Options = OrthogonalRegularizerOptions;
  explicit OrthogonalRegularizer(const Options& options = {});
};

/// Applied to a weight after each update. By default, none.
class Constraint : public Described<Tensor, const Tensor&> {
 public:
  using Described::Described;
  Constraint(const char* name) : Constraint(from_config(name)) {}
  explicit Constraint(Function function);

  static Constraint from_config(const Config& config);
};

struct MaxNormOptions {
  double max_value = 2;
  Axes axis = {0};
  void fields(Fields& field);
};
struct MaxNorm : Constraint {
  using Options = MaxNormOptions;
  explicit MaxNorm(const Options& options = {});
};

struct MinMaxNormOptions {
  double min_value = 0;
  double max_value = 1;
  double rate = 1;
  Axes axis = {0};
  void fields(Fields& field);
};
struct MinMaxNorm : Constraint {
  using Options = MinMaxNormOptions;
  explicit MinMaxNorm(const Options& options = {});
};

struct UnitNormOptions {
  Axes axis = {0};
  void fields(Fields& field);
};
struct UnitNorm : Constraint {
  using Options = UnitNormOptions;
  explicit UnitNorm(const Options& options = {});
};

struct NonNeg : Constraint {
  NonNeg();
};

}  // namespace lockstep
