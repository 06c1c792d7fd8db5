#include "nn/layers/spatial.h"

namespace lockstep {
namespace {

/// Keras's output along one axis, as a part of all the positions that the kernel touches.
struct TransposedAxis {
  int64_t touched;
  int64_t start;
  /// It may reach past the touched positions, into zeros.
  int64_t size;
};

TransposedAxis transposed_axis(int64_t input, int64_t reach, int64_t stride, bool same,
                               std::optional<int64_t> extra) {
  const int64_t span = (input - 1) * stride;
  if (!same) return {span + reach, 0, span + (extra ? reach + *extra : std::max(reach, stride))};
  const int64_t tail = extra ? reach % 2 + *extra : stride;
  return {span + reach, std::max<int64_t>(reach - tail, 0) / 2, span + tail};
}

template <class Size>
class ConvTransposeLayer : public Convolving<ConvTransposeOptions<Size>> {
 public:
  using Convolving<ConvTransposeOptions<Size>>::Convolving;

 private:
  int64_t add_kernels(int64_t channels) override {
    const auto& o = this->options_;
    kernel_ = this->add_weight("kernel", kernel_shape(o.kernel_size, o.filters, channels),
                               kernel_options(o));
    return o.filters;
  }

  Tensor convolve(const Tensor& x) const override {
    const auto& o = this->options_;
    std::array<TransposedAxis, kSpatialRank<Size>> axes{};
    Shape all_touched;
    for (int i = 0; i < kSpatialRank<Size>; ++i) {
      std::optional<int64_t> extra;
      if (o.output_padding) extra = (*o.output_padding)[i];
      axes[i] = transposed_axis(x.dim(i + 1), (o.kernel_size[i] - 1) * o.dilation_rate[i] + 1,
                                o.strides[i], o.padding == "same", extra);
      all_touched.push_back(axes[i].touched);
    }
    Tensor y = conv_transpose(x, kernel_, {as_shape(o.strides), "valid", as_shape(o.dilation_rate)},
                              all_touched);
    for (int i = 0; i < kSpatialRank<Size>; ++i) {
      const auto [touched, start, size] = axes[i];
      if (start + size > touched) y = pad(y, i + 1, 0, start + size - touched);
      if (y.dim(i + 1) != size) y = slice(y, i + 1, start, start + size);
    }
    return y;
  }

  Variable kernel_;
};

}  // namespace

template <class Size>
void ConvTransposeOptions<Size>::fields(Fields& field) {
  field("filters", filters, Rule::positive());
  window_fields(field, *this);
  field("output_padding", output_padding, Rule::not_negative());
  kernel_and_bias_fields(field, *this);
  // Older files hold this key, which Keras no longer takes.
  if (field.reading()) field.fixed("groups", 1);
}
template struct ConvTransposeOptions<Size1>;
template struct ConvTransposeOptions<Size2>;
template struct ConvTransposeOptions<Size3>;

Conv1DTranspose::Conv1DTranspose(const Options& options)
    : Layer(ConvTransposeLayer<Size1>("Conv1DTranspose", options)) {}
Conv2DTranspose::Conv2DTranspose(const Options& options)
    : Layer(ConvTransposeLayer<Size2>("Conv2DTranspose", options)) {}
Conv3DTranspose::Conv3DTranspose(const Options& options)
    : Layer(ConvTransposeLayer<Size3>("Conv3DTranspose", options)) {}

}  // namespace lockstep
