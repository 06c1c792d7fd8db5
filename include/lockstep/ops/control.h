#pragma once

#include <functional>
#include <optional>
#include <string>

#include "lockstep/tensor.h"

namespace lockstep {

// Each body is traced once. It may use tensors from outside, assign variables, draw random numbers,
// check and print. Only the tensors that it returns can be used after it.

struct ScanResult {
  std::vector<Tensor> carry{};
  std::vector<Tensor> outputs{};
};
using ScanBody =
    std::function<ScanResult(const std::vector<Tensor>& carry, const std::vector<Tensor>& items)>;

/// Runs `body` on each item along the first axis of `sequences`. Returns the last carry and the
/// stacked outputs.
ScanResult scan(const ScanBody& body, const std::vector<Tensor>& carry,
                const std::vector<Tensor>& sequences, bool reverse = false);

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;
using LoopCondition = std::function<Tensor(const std::vector<Tensor>&)>;
using Branch = std::function<std::vector<Tensor>()>;

/// Runs one branch. Both must return the same dtypes and shapes.
std::vector<Tensor> cond(const Tensor& predicate, const Branch& if_true, const Branch& if_false);

/// Replaces `state` by `body(state)` while `condition(state)` holds. The gradient keeps the states
/// of `maximum_iterations` steps, or without that of 64, and runs the loop again for each such
/// stretch.
std::vector<Tensor> while_loop(const LoopCondition& condition, const TensorFunction& body,
                               const std::vector<Tensor>& state,
                               std::optional<std::int64_t> maximum_iterations = {});

/// `function(inputs)`. Its gradient computes it again, so the values inside it are not kept.
std::vector<Tensor> remat(const TensorFunction& function, const std::vector<Tensor>& inputs);

struct WithGradient {
  std::vector<Tensor> outputs{};
  /// The gradient of each input, from those of the outputs. An undefined one is zero.
  TensorFunction gradient{};
};
/// The outputs of `function(inputs)`, with its own gradient for `inputs`. Whatever else it uses,
/// such as a variable, gets the usual one.
std::vector<Tensor> custom_gradient(
    const std::function<WithGradient(const std::vector<Tensor>&)>& function,
    const std::vector<Tensor>& inputs);

/// The derivatives of the sum of `y`, one for each of `xs`. They can be differentiated again.
std::vector<Tensor> gradients(const Tensor& y, const std::vector<Tensor>& xs);

/// Makes the step fail wherever `condition` is false: it then changes no variable, and throws an
/// Error with `message`, in which "{}" stands for an offending one of `values`. Outside a step it
/// throws at once.
void check(const Tensor& condition, const Tensor& values, std::string message);

/// Writes "label: value" to standard output each time that the step runs, also if it then fails.
void print(const std::string& label, const Tensor& value);

}  // namespace lockstep
