#include "nn/layers/spatial.h"

namespace lockstep {
namespace {

template <class Size>
class ConvLayer : public Convolving<ConvOptions<Size>> {
 public:
  using Convolving<ConvOptions<Size>>::Convolving;

 private:
  int64_t add_kernels(int64_t channels) override {
    const auto& o = this->options_;
    require(channels % o.groups == 0 && o.filters % o.groups == 0,
            "{} groups must divide both the {} channels and the {} filters", o.groups, channels,
            o.filters);
    kernel_ = this->add_weight(
        "kernel", kernel_shape(o.kernel_size, channels / o.groups, o.filters), kernel_options(o));
    return o.filters;
  }

  Tensor convolve(const Tensor& x) const override {
    SlidingOptions window = sliding_options(this->options_);
    if (window.padding != "causal") return conv(x, kernel_, window);
    window.padding = "valid";
    return conv(pad(x, 1, (kernel_.shape()[0] - 1) * window.dilation_rate[0], 0), kernel_, window);
  }

  Variable kernel_;
};

}  // namespace

template <class Size>
void ConvOptions<Size>::fields(Fields& field) {
  field("filters", filters, Rule::positive());
  std::vector<std::string> paddings = {"valid", "same"};
  if (kSpatialRank<Size> == 1) paddings.emplace_back("causal");
  window_fields(field, *this, paddings);
  field("groups", groups, Rule::positive());
  kernel_and_bias_fields(field, *this);
}
template struct ConvOptions<Size1>;
template struct ConvOptions<Size2>;
template struct ConvOptions<Size3>;

Conv1D::Conv1D(const Options& options) : Layer(ConvLayer<Size1>("Conv1D", options)) {}
Conv2D::Conv2D(const Options& options) : Layer(ConvLayer<Size2>("Conv2D", options)) {}
Conv3D::Conv3D(const Options& options) : Layer(ConvLayer<Size3>("Conv3D", options)) {}

}  // namespace lockstep
