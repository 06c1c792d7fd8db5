#include "nn/layers/built_in.h"

#include "nn/network.h"

namespace lockstep {
namespace {

// One type of function for all entries keeps the catalog quick to compile.
template <class Class>
Layer load_built_in(const Config& options) {
  return from_options<Class>(options);
}

}  // namespace

// NOLINTNEXTLINE(readability-function-size): it is a table.
const Catalog<Layer>& built_in_layers() {
  static const Catalog<Layer> catalog = {
      {{"InputLayer"}, load_input_layer},
      {{"Sequential"}, load_sequential},
      {{"Functional"}, load_functional},
      {{"Activation"}, load_built_in<Activation>},
      {{"ActivityRegularization"}, load_built_in<ActivityRegularization>},
      {{"Add"}, load_built_in<Add>},
      {{"AdditiveAttention"}, load_built_in<AdditiveAttention>},
      {{"AlphaDropout"}, load_built_in<AlphaDropout>},
      {{"Attention"}, load_built_in<Attention>},
      {{"Average"}, load_built_in<Average>},
      {{"AveragePooling1D"}, load_built_in<AveragePooling1D>},
      {{"AveragePooling2D"}, load_built_in<AveragePooling2D>},
      {{"AveragePooling3D"}, load_built_in<AveragePooling3D>},
      {{"BatchNormalization"}, load_built_in<BatchNormalization>},
      {{"Bidirectional"}, load_built_in<Bidirectional>},
      {{"CategoryEncoding"}, load_built_in<CategoryEncoding>},
      {{"CenterCrop"}, load_built_in<CenterCrop>},
      {{"Concatenate"}, load_built_in<Concatenate>},
      {{"Conv1D"}, load_built_in<Conv1D>},
      {{"Conv1DTranspose"}, load_built_in<Conv1DTranspose>},
      {{"Conv2D"}, load_built_in<Conv2D>},
      {{"Conv2DTranspose"}, load_built_in<Conv2DTranspose>},
      {{"Conv3D"}, load_built_in<Conv3D>},
      {{"Conv3DTranspose"}, load_built_in<Conv3DTranspose>},
      {{"ConvLSTM1D"}, load_built_in<ConvLSTM1D>},
      {{"ConvLSTM2D"}, load_built_in<ConvLSTM2D>},
      {{"ConvLSTM3D"}, load_built_in<ConvLSTM3D>},
      {{"Cropping1D"}, load_built_in<Cropping1D>},
      {{"Cropping2D"}, load_built_in<Cropping2D>},
      {{"Cropping3D"}, load_built_in<Cropping3D>},
      {{"Dense"}, load_built_in<Dense>},
      {{"DepthwiseConv1D"}, load_built_in<DepthwiseConv1D>},
      {{"DepthwiseConv2D"}, load_built_in<DepthwiseConv2D>},
      {{"Discretization"}, load_built_in<Discretization>},
      {{"Dot"}, load_built_in<Dot>},
      {{"Dropout"}, load_built_in<Dropout>},
      {{"EinsumDense"}, load_einsum_dense},
      {{"ELU"}, load_built_in<ELU>},
      {{"Embedding"}, load_built_in<Embedding>},
      {{"Flatten"}, load_built_in<Flatten>},
      {{"GaussianDropout"}, load_built_in<GaussianDropout>},
      {{"GaussianNoise"}, load_built_in<GaussianNoise>},
      {{"GlobalAveragePooling1D"}, load_built_in<GlobalAveragePooling1D>},
      {{"GlobalAveragePooling2D"}, load_built_in<GlobalAveragePooling2D>},
      {{"GlobalAveragePooling3D"}, load_built_in<GlobalAveragePooling3D>},
      {{"GlobalMaxPooling1D"}, load_built_in<GlobalMaxPooling1D>},
      {{"GlobalMaxPooling2D"}, load_built_in<GlobalMaxPooling2D>},
      {{"GlobalMaxPooling3D"}, load_built_in<GlobalMaxPooling3D>},
      {{"GroupedQueryAttention", "GroupQueryAttention"}, load_built_in<GroupedQueryAttention>},
      {{"GroupNormalization"}, load_built_in<GroupNormalization>},
      {{"GRU"}, load_built_in<GRU>},
      {{"GRUCell"}, load_built_in<GRUCell>},
      {{"Hashing"}, load_built_in<Hashing>},
      {{"Identity"}, load_built_in<Identity>},
      {{"IntegerLookup"}, load_built_in<IntegerLookup>},
      {{"LayerNormalization"}, load_built_in<LayerNormalization>},
      {{"LeakyReLU"}, load_built_in<LeakyReLU>},
      {{"LSTM"}, load_built_in<LSTM>},
      {{"LSTMCell"}, load_built_in<LSTMCell>},
      {{"Masking"}, load_built_in<Masking>},
      {{"Maximum"}, load_built_in<Maximum>},
      {{"MaxPooling1D"}, load_built_in<MaxPooling1D>},
      {{"MaxPooling2D"}, load_built_in<MaxPooling2D>},
      {{"MaxPooling3D"}, load_built_in<MaxPooling3D>},
      {{"Minimum"}, load_built_in<Minimum>},
      {{"MultiHeadAttention"}, load_built_in<MultiHeadAttention>},
      {{"Multiply"}, load_built_in<Multiply>},
      {{"Normalization"}, load_built_in<Normalization>},
      {{"Permute"}, load_built_in<Permute>},
      {{"PReLU"}, load_built_in<PReLU>},
      {{"RandomBrightness"}, load_built_in<RandomBrightness>},
      {{"RandomContrast"}, load_built_in<RandomContrast>},
      {{"RandomCrop"}, load_built_in<RandomCrop>},
      {{"RandomFlip"}, load_built_in<RandomFlip>},
      {{"RandomRotation"}, load_built_in<RandomRotation>},
      {{"RandomTranslation"}, load_built_in<RandomTranslation>},
      {{"RandomZoom"}, load_built_in<RandomZoom>},
      {{"ReLU"}, load_built_in<ReLU>},
      {{"RepeatVector"}, load_built_in<RepeatVector>},
      {{"Rescaling"}, load_built_in<Rescaling>},
      {{"Reshape"}, load_built_in<Reshape>},
      {{"Resizing"}, load_built_in<Resizing>},
      {{"RMSNormalization"}, load_built_in<RMSNormalization>},
      {{"RNN"}, load_built_in<RNN>},
      {{"SeparableConv1D"}, load_built_in<SeparableConv1D>},
      {{"SeparableConv2D"}, load_built_in<SeparableConv2D>},
      {{"SimpleRNN"}, load_built_in<SimpleRNN>},
      {{"SimpleRNNCell"}, load_built_in<SimpleRNNCell>},
      {{"Softmax"}, load_built_in<Softmax>},
      {{"SpatialDropout1D"}, load_built_in<SpatialDropout1D>},
      {{"SpatialDropout2D"}, load_built_in<SpatialDropout2D>},
      {{"SpatialDropout3D"}, load_built_in<SpatialDropout3D>},
      {{"StackedRNNCells"}, load_built_in<StackedRNNCells>},
      {{"StringLookup"}, load_built_in<StringLookup>},
      {{"Subtract"}, load_built_in<Subtract>},
      {{"TextVectorization"}, load_built_in<TextVectorization>},
      {{"TimeDistributed"}, load_built_in<TimeDistributed>},
      {{"UnitNormalization"}, load_built_in<UnitNormalization>},
      {{"UpSampling1D"}, load_built_in<UpSampling1D>},
      {{"UpSampling2D"}, load_built_in<UpSampling2D>},
      {{"UpSampling3D"}, load_built_in<UpSampling3D>},
      {{"ZeroPadding1D"}, load_built_in<ZeroPadding1D>},
      {{"ZeroPadding2D"}, load_built_in<ZeroPadding2D>},
      {{"ZeroPadding3D"}, load_built_in<ZeroPadding3D>},
  };
  return catalog;
}

void NameOptions::fields(Fields& /*field*/) {}

void data_format_field(Fields& field, std::string& data_format) {
  std::optional<std::string> given = data_format;
  field("data_format", given, Rule::one_of({"channels_last", "channels_first"}));
  data_format = given.value_or("channels_last");
}

void weight_fields(Fields& field, const std::string& weight, Initializer& initializer,
                   Regularizer& regularizer, Constraint& constraint) {
  field((weight + "_initializer").c_str(), initializer);
  field((weight + "_regularizer").c_str(), regularizer);
  field((weight + "_constraint").c_str(), constraint);
}

void expect_axes(const Shape& shape, const std::vector<std::string>& axes) {
  require(shape.size() == axes.size(), "expected input of shape ({}), got {}", join(axes), shape);
}

void expect_features(const Shape& shape, int64_t features) {
  require(!shape.empty() && shape.back() == features,
          "expected input of shape (..., {0}), got {1}. The layer was built for {0} features; "
          "check the last axis of x",
          features, shape);
}

Shape sizes_along(const Shape& shape, Axes axes) {
  std::sort(axes.begin(), axes.end());
  Shape sizes;
  for (const int axis : axes) sizes.push_back(shape.dim(axis));
  return sizes;
}

Tensor spread_along(const Tensor& weight, const Tensor& x, const Axes& axes) {
  require(sizes_along(x.shape(), axes) == weight.shape(),
          "expected sizes {} along the axes [{}], got shape {}", weight.shape(), join(axes),
          x.shape());
  Shape shape(x.rank(), 1);
  for (const int axis : axes) shape = shape.with(axis, x.dim(axis));
  return reshape(weight, shape);
}

Tensor repeat_each(const Tensor& x, int axis, int64_t times) {
  const int inner = normalize_axis(axis, x.rank()) + 1;
  const Tensor single = expand_dims(x, inner);
  return reshape(broadcast_to(single, single.shape().with(inner, times)), x.shape().with(axis, -1));
}

std::string letters_from(char first, int count) {
  require(count <= 12, "{} axes are too many", count);
  std::string letters;
  for (int i = 0; i < count; ++i) letters += static_cast<char>(first + i);
  return letters;
}

Tensor add_bias(const Tensor& x, const Variable& bias) { return bias.defined() ? x + bias : x; }

Tensor dropout_factors(const RandomStream& random, const Shape& shape, double rate, DType dtype) {
  return where(random.uniform(shape) < rate, 0, full({}, 1 / (1 - rate), dtype));
}

}  // namespace lockstep
