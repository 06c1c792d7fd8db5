#pragma once

#include "lockstep/layers/core.h"

// Each takes a list of inputs: `Add()({a, b})`.
namespace lockstep {

struct Add : Layer {
  using Options = NameOptions;
  explicit Add(const Options& options = {});
};
struct Subtract : Layer {
  using Options = NameOptions;
  explicit Subtract(const Options& options = {});
};
struct Multiply : Layer {
  using Options = NameOptions;
  explicit Multiply(const Options& options = {});
};
struct Average : Layer {
  using Options = NameOptions;
  explicit Average(const Options& options = {});
};
struct Maximum : Layer {
  using Options = NameOptions;
  explicit Maximum(const Options& options = {});
};
struct Minimum : Layer {
  using Options = NameOptions;
  explicit Minimum(const Options& options = {});
};

struct ConcatenateOptions {
  int axis = -1;
  std::string name{};
  void fields(Fields& field);
};
struct Concatenate : Layer {
  using Options = ConcatenateOptions;
  explicit Concatenate(const Options& options = {});
};

struct DotOptions {
  /// The axis to sum over: one for both inputs, or one for each.
  Axes axes{};
  /// Whether the result is a cosine.
  bool normalize = false;
  std::string name{};
  void fields(Fields& field);
};
struct Dot : Layer {
  using Options = DotOptions;
  explicit Dot(const Options& options);
};

}  // namespace lockstep
