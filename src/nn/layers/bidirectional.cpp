#include "graph/trace.h"
#include "nn/layers/built_in.h"

namespace lockstep {
namespace {

struct Direction {
  Layer layer;
  bool go_backwards;
  bool return_sequences;
  bool return_state;
};

/// A new layer with the options of `model`, if that is of this kind.
template <class Kind>
std::optional<Direction> direction_like(const Layer& model, const std::string& name, bool turned) {
  const auto* configured =
      dynamic_cast<const Configured<typename Kind::Options>*>(&model.definition());
  if (configured == nullptr || !configured->state_size().empty()) return std::nullopt;
  typename Kind::Options options = configured->settings();
  options.name = name;
  options.go_backwards = options.go_backwards || turned;
  options.zero_output_for_mask = options.return_sequences;
  if constexpr (requires { options.cell; })
    options.cell = Layer::from_config(model.layers()[0].to_config());
  const Kind layer(options);
  state_of(layer.definition()).activity_regularizer = state_of(*configured).activity_regularizer;
  if (!model.trainable()) layer.set_trainable(false);
  state_of(layer.definition()).compute_dtype = state_of(*configured).compute_dtype;
  return Direction{layer, options.go_backwards, options.return_sequences, options.return_state};
}

Direction make_direction(const std::optional<Layer>& model, const std::string& prefix,
                         bool turned) {
  if (!model) fail("Bidirectional needs the option \"layer\"");
  const std::string name =
      model->name().starts_with(prefix) ? model->name() : prefix + model->name();
  for (const auto make :
       {direction_like<LSTM>, direction_like<GRU>, direction_like<SimpleRNN>, direction_like<RNN>,
        direction_like<ConvLSTM1D>, direction_like<ConvLSTM2D>, direction_like<ConvLSTM3D>}) {
    if (const std::optional<Direction> direction = make(*model, name, turned)) return *direction;
  }
  fail("Bidirectional takes an LSTM, a GRU, a SimpleRNN, a ConvLSTM or an RNN, got {}",
       model->class_name());
}

class BidirectionalLayer : public BuiltIn {
 public:
  explicit BidirectionalLayer(const BidirectionalOptions& options)
      : BuiltIn("Bidirectional", options.name),
        merge_mode_(options.merge_mode),
        forward_(make_direction(options.layer, "forward_", false)),
        backward_(make_direction(options.backward_layer ? options.backward_layer : options.layer,
                                 "backward_", !options.backward_layer)) {
    with_context(class_name(),
                 [&] { return Fields::write(BidirectionalOptions{.merge_mode = merge_mode_}); });
    require(forward_.go_backwards != backward_.go_backwards,
            "the two layers of a Bidirectional must differ in go_backwards");
    require(forward_.return_sequences == backward_.return_sequences &&
                forward_.return_state == backward_.return_state,
            "the two layers of a Bidirectional must agree in return_sequences and return_state");
    add_layer("forward_layer", forward_.layer);
    add_layer("backward_layer", backward_.layer);
    state_of(*this).input_names = {"sequences", "initial_state"};
  }

  Config config() const override {
    return Fields::write(BidirectionalOptions{forward_.layer, merge_mode_, backward_.layer});
  }

  void build(const std::vector<Shape>& shapes) override {
    forward_.layer.build({shapes[0]});
    backward_.layer.build({shapes[0]});
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    const int states = count_of(inputs) - 1;
    require(states % 2 == 0, "expected as many initial states for each direction, got {} in all",
            states);
    CallOptions shared{.training = options.training};
    for (const Tensor& mask : options.all_named("mask")) shared.tensors.add("mask", mask);
    const auto run = [&](const Direction& direction, int first_state) {
      const TensorList own =
          joined({{inputs[0]}, sublist(inputs.items(), first_state, states / 2)});
      return direction.layer(Tensors(own), shared).items();
    };
    const TensorList ahead = run(forward_, 1);
    const TensorList back = run(backward_, 1 + states / 2);
    TensorList outputs = merge(ahead[0], forward_.return_sequences ? flip(back[0], 1) : back[0]);
    for (Tensor& output : outputs) output = output.with_mask(ahead[0].mask());
    return joined({outputs, sublist(ahead, 1), sublist(back, 1)});
  }

 private:
  TensorList merge(const Tensor& ahead, const Tensor& back) const {
    if (!merge_mode_) return {ahead, back};
    if (merge_mode_ == "concat") return {concatenate({ahead, back}, -1)};
    if (merge_mode_ == "mul") return {ahead * back};
    return {merge_mode_ == "sum" ? ahead + back : (ahead + back) / 2};
  }

  std::optional<std::string> merge_mode_;
  Direction forward_;
  Direction backward_;
};

}  // namespace

void BidirectionalOptions::fields(Fields& field) {
  field("layer", layer);
  field("merge_mode", merge_mode, Rule::one_of({"concat", "sum", "mul", "ave"}));
  field("backward_layer", backward_layer);
}

Bidirectional::Bidirectional(const Options& options) : Layer(BidirectionalLayer(options)) {}

}  // namespace lockstep
