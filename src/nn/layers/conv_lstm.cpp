#include "nn/layers/recurrent.h"
#include "nn/layers/spatial.h"

namespace lockstep {
namespace {

template <class Size>
class ConvLstmLayer : public OverSequences<ConvLSTMOptions<Size>> {
 public:
  ConvLstmLayer(const std::string& class_name, const ConvLSTMOptions<Size>& options)
      : OverSequences<ConvLSTMOptions<Size>>(class_name, options) {
    state_of(*this).weights_folder = "cell/vars";
    state_of(*this).running_state = random_.variables();
  }

  void build(const std::vector<Shape>& shapes) override {
    const auto& o = this->options_;
    const int64_t channels = channels_of(shapes[0]);
    kernel_ = this->add_weight("kernel", kernel_shape(o.kernel_size, channels, 4 * o.filters),
                               kernel_options(o));
    recurrent_kernel_ = this->add_weight(
        "recurrent_kernel", kernel_shape(o.kernel_size, o.filters, 4 * o.filters),
        {o.recurrent_initializer, o.recurrent_regularizer, o.recurrent_constraint});
    if (o.use_bias) {
      bias_ = this->add_weight(
          "bias", {4 * o.filters},
          o.unit_forget_bias ? with_unit_forget_bias(bias_options(o)) : bias_options(o));
    }
    this->keep_states_if_stateful(shapes[0]);
  }

  Unrolled unroll(const Tensor& given, const TensorList& first, const Tensor& mask,
                  bool training) override {
    const auto& o = this->options_;
    const bool is_moved = has_channels_first(o);
    Tensor x = is_moved ? moveaxis(given, 2, -1) : given;
    expect_features(x.shape(), kernel_.shape().dim(-2));
    TensorList states = first;
    for (Tensor& state : states) state = is_moved ? moveaxis(state, 1, -1) : state;
    if (training && o.dropout > 0)
      x = x * dropout_factors(random_, x.shape().with(1, 1), o.dropout, x.dtype());
    Tensor kept;
    if (training && o.recurrent_dropout > 0)
      kept = dropout_factors(random_, states[0].shape(), o.recurrent_dropout, x.dtype());

    const Tensor frames = reshape(x, Shape{-1} + x.shape().axes(2, x.rank()));
    const Tensor projected = add_bias(conv(frames, kernel_, sliding_options(o)), bias_);
    const Tensor recurrent = recurrent_kernel_;
    const auto cell = [&](const Tensor& input, const TensorList& before) {
      const Tensor h = kept.defined() ? before[0] * kept : before[0];
      return lstm_step(input + conv(h, recurrent, {.padding = "same"}), before[1], o.activation,
                       o.recurrent_activation);
    };
    Unrolled results = scan_cell(
        cell, reshape(projected, x.shape().axes(0, 2) + projected.shape().axes(1, frames.rank())),
        states, mask);
    if (!is_moved) return results;
    for (Tensor& state : results.states) state = moveaxis(state, -1, 1);
    return {moveaxis(results.sequence, -1, 2), results.states[0], results.states};
  }

 private:
  int64_t channels_of(const Shape& sequences) const {
    const bool is_first = has_channels_first(this->options_);
    std::vector<std::string> axes = spatial_axes<Size>();
    if (is_first) std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
    axes.insert(axes.begin() + 1, "time");
    expect_axes(sequences, axes);
    return sequences.dim(is_first ? 2 : -1);
  }

  std::vector<Shape> state_shapes(const Shape& sequences) const override {
    const auto& o = this->options_;
    channels_of(sequences);
    Shape shape{sequences[0]};
    for (int i = 0; i < kSpatialRank<Size>; ++i) {
      const int64_t size = sequences[i + (has_channels_first(o) ? 3 : 2)];
      const int64_t lost = o.padding == "same" ? 0 : (o.kernel_size[i] - 1) * o.dilation_rate[i];
      require(size > lost, "its input of shape {} is too small for its kernel, or of unknown size",
              sequences);
      shape.push_back(ceil_div(size - lost, o.strides[i]));
    }
    shape.insert(has_channels_first(o) ? shape.begin() + 1 : shape.end(), o.filters);
    return {shape, shape};
  }

  Variable kernel_, recurrent_kernel_, bias_;
  RandomStream random_{this->options_.seed};
};

}  // namespace

template <class Size>
void ConvLSTMOptions<Size>::fields(Fields& field) {
  field("filters", filters, Rule::positive());
  window_fields(field, *this);
  recurrent_fields(field, *this);
  field("recurrent_activation", recurrent_activation);
  field("unit_forget_bias", unit_forget_bias);
}
template struct ConvLSTMOptions<Size1>;
template struct ConvLSTMOptions<Size2>;
template struct ConvLSTMOptions<Size3>;

ConvLSTM1D::ConvLSTM1D(const Options& options)
    : Layer(ConvLstmLayer<Size1>("ConvLSTM1D", options)) {}
ConvLSTM2D::ConvLSTM2D(const Options& options)
    : Layer(ConvLstmLayer<Size2>("ConvLSTM2D", options)) {}
ConvLSTM3D::ConvLSTM3D(const Options& options)
    : Layer(ConvLstmLayer<Size3>("ConvLSTM3D", options)) {}

}  // namespace lockstep
