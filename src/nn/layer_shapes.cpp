#include "core/fail.h"
#include "nn/layer_state.h"
#include "runtime/step_context.h"

// Traced code knows every size, so the unknown ones of a symbol get stand-ins.
namespace lockstep {
namespace {

using Inferred = std::function<Tensors(const TensorList&)>;

thread_local std::optional<int64_t> current_stand_in;

class StandIn {
 public:
  explicit StandIn(int64_t size) : previous_(std::exchange(current_stand_in, size)) {}
  ~StandIn() { current_stand_in = previous_; }
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;

 private:
  std::optional<int64_t> previous_;
};

/// Traces twice, with other stand-ins. What differs between the two is unknown.
std::vector<Type> trace_with_stand_ins(const std::vector<Type>& inputs, const Inferred& function,
                                       int64_t unit) {
  const auto trace_with = [&](int64_t batch, int64_t other) {
    StepContext context;
    const StandIn stand_in(other);
    TensorList tensors;
    for (Type type : inputs) {
      // In a step, zeros take the place of text.
      if (type.dtype == DType::String) type.dtype = DType::Int32;
      if (!type.shape.empty() && type.shape[0] == kUnknown) type.shape[0] = batch;
      std::replace(type.shape.begin(), type.shape.end(), kUnknown, other);
      tensors.push_back(context.add_feed(type));
    }
    Types outputs = types_of(function(tensors).items());
    for (const Type& type : outputs)
      require(type.shape.elements() > 0, "an output of shape {} would be empty", type.shape);
    return outputs;
  };
  std::vector<Type> types = trace_with(3, 2 * unit);
  const std::vector<Type> others = trace_with(5, 3 * unit);
  for (size_t i = 0; i < types.size(); ++i) {
    Shape& shape = types[i].shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != others.at(i).shape.dim(axis)) shape[axis] = kUnknown;
    }
  }
  return types;
}

/// Takes each unknown size from another input that knows its size on that axis.
std::vector<Type> with_shared_sizes(const std::vector<Type>& inputs) {
  std::vector<Type> shared = inputs;
  for (Type& type : shared) {
    for (const Type& other : inputs) {
      for (int axis = 0; axis < std::min(type.shape.rank(), other.shape.rank()); ++axis) {
        const bool is_alike = axis == 0 || other.shape.rank() == type.shape.rank();
        if (is_alike && type.shape[axis] == kUnknown && other.shape[axis] > 1)
          type.shape[axis] = other.shape[axis];
      }
    }
  }
  return shared;
}

}  // namespace

std::optional<int64_t> stand_in_for_unknown() { return current_stand_in; }

std::vector<Type> infer_outputs(const std::vector<Type>& inputs, const Inferred& function) {
  constexpr int64_t kUnit = 256;
  constexpr int64_t kUnitOfManyDivisors = 10080;
  try {
    return trace_with_stand_ins(inputs, function, kUnit);
  } catch (const Error&) {
    // The stand-ins may be at fault: a sum needs equal sizes, and a reshape a multiple.
    try {
      return trace_with_stand_ins(with_shared_sizes(inputs), function, kUnitOfManyDivisors);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error is the clearer one.
    }
    throw;
  }
}

}  // namespace lockstep
