#pragma once

#include <optional>

#include "core/internals.h"
#include "graph/type.h"
#include "lockstep/layer.h"

namespace lockstep {

struct LayerDefinition::State {
  struct Weight {
    Variable variable;
    Regularizer regularizer;
    /// As it was made; freezing the layer does not change this.
    bool trainable;
    Constraint constraint;
    /// How many weights the layer made before it.
    size_t number;
    /// Whether the regularizer or the constraint is no longer the one that the layer gave it.
    bool has_own_options = false;

    void set_own_options(const Regularizer& penalty, const Constraint& limit);
  };
  struct Part {
    /// Its folder in a weights file, below this layer's.
    std::string attribute;
    Layer layer;
  };

  std::string name;
  bool named_by_user = false;
  bool trainable = true;
  bool built = false;
  bool remat = false;
  DType compute_dtype = DType::Float32;
  Regularizer activity_regularizer;
  /// The trainable ones first, as Keras orders them.
  std::vector<Weight> weights;
  /// Where a weights file has them, below this layer's folder.
  std::string weights_folder = "vars";
  std::vector<Part> parts;
  /// The parameters of Keras's `call` that take the inputs. The last takes all that are left.
  std::vector<std::string> input_names = {"inputs"};
  /// A plain op of a functional model, which Keras does not count among the layers.
  bool is_operation = false;
  /// Counts the changes to its weights' regularizers and constraints.
  int revision = 0;
  /// What it was built for.
  std::vector<Shape> input_shapes;
  std::vector<Variable> running_state;
  /// The layers with weights that its `call` has used and that are not among its parts.
  std::vector<Layer> borrowed;
  /// Whether masks end here, as they do in Keras 3.16.0: its recurrent layers and TimeDistributed
  /// pass none on, and those that attention takes off its inputs reach no later layer.
  bool loses_masks = false;
  /// The extras that it was loaded with. Weights and parts that it makes later take theirs from it.
  Config extras;
};

/// While it lives, new weights are zeros that take no memory: a file is about to fill them.
class SkipInitializers {
 public:
  SkipInitializers();
  ~SkipInitializers();
  SkipInitializers(const SkipInitializers&) = delete;
  SkipInitializers& operator=(const SkipInitializers&) = delete;

 private:
  bool previous_;
};

/// A layer and every layer inside it, once each, parents first.
std::vector<Layer> flatten_layers(const Layer& layer);
/// Throws if a layer inside `model` has called one with weights that `model` does not hold.
void expect_no_stray_layers(const Layer& model);
/// "dense", then "dense_1", and so on.
std::string next_layer_name(const std::string& class_name);

/// A call that was loaded keeps Keras's positional arguments under this key of its `arguments`,
/// with {kInputGap: N} in place of input N. Plain ops find their constants there.
inline constexpr const char* kPositionalArguments = "__positional__";
inline constexpr const char* kInputGap = "__input__";

/// One use of a layer in a functional model.
struct LayerCall {
  Layer layer;
  Symbols inputs;
  CallOptionsOf<Symbol> options;
  /// Sizes may be kUnknown.
  std::vector<Type> outputs;

  /// The inputs, then the keyword tensors.
  std::vector<Symbol> operands() const;
  /// The inputs, with those that are passed by keyword.
  std::vector<Symbol> all_inputs() const;
};

inline const LayerCall* call_of(const Symbol& symbol) { return Internals::call(symbol); }
/// Its place among the outputs of that call.
inline int output_index_of(const Symbol& symbol) { return Internals::output_index(symbol); }

/// Keras goes through named members in the order of their names.
std::vector<Symbol> in_keras_order(const Symbols& symbols);

/// While `infer_outputs` traces on this thread, the size that it takes for an unknown one.
std::optional<int64_t> stand_in_for_unknown();
/// The outputs of a function of tensors, for inputs whose sizes may be kUnknown.
std::vector<Type> infer_outputs(const std::vector<Type>& inputs,
                                const std::function<Tensors(const std::vector<Tensor>&)>& function);

}  // namespace lockstep
