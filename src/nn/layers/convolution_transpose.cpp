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

  Tensor convolve(const Tensor& images) const override {
    const auto& o = this->options_;
    const Tensor kernel = planar_kernel(kernel_);
    const WindowOptions window{planar(o.strides), "valid", planar(o.dilation_rate)};
    std::array<TransposedAxis, 2> axes{};
    for (int i = 0; i < 2; ++i) {
      const int own = i + kSpatialRank<Size> - 2;
      std::optional<int64_t> extra;
      if (o.output_padding && own >= 0) extra = (*o.output_padding)[own];
      axes[i] =
          transposed_axis(images.dim(i + 1), (kernel.dim(i) - 1) * window.dilation_rate[i] + 1,
                          window.strides[i], o.padding == "same", extra);
    }
    Tensor y = conv2d_transpose(images, kernel, {axes[0].touched, axes[1].touched}, window);
    for (int i = 0; i < 2; ++i) {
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

Conv1DTranspose::Conv1DTranspose(const Options& options)
    : Layer(ConvTransposeLayer<Size1>("Conv1DTranspose", options)) {}
Conv2DTranspose::Conv2DTranspose(const Options& options)
    : Layer(ConvTransposeLayer<Size2>("Conv2DTranspose", options)) {}

}  // namespace lockstep
