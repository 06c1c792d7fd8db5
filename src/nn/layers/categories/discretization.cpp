#include <cmath>
#include <numeric>

#include "nn/adaptable.h"
#include "nn/layers/categories/encoding.h"

namespace lockstep {
namespace {

/// Keras's summary of a distribution: some of its values in order, each with the number of values
/// that it stands for. Up to one chunk of values gives Keras's quantiles.
class QuantileSketch {
 public:
  explicit QuantileSketch(double epsilon) : parts_(std::llround(1 / epsilon)) {}

  void add(const std::vector<float>& values) {
    constexpr size_t kChunk = 1 << 16;
    for (const float value : values) {
      require(std::isfinite(value), "its input holds {}", value);
      chunk_.push_back(value);
      if (chunk_.size() == kChunk) merge_chunk();
    }
  }

  /// At most `bins` - 1.
  std::vector<double> boundaries(int64_t bins) {
    merge_chunk();
    compress(bins);
    std::vector<double> values;
    for (size_t i = 0; i + 1 < points_.size(); ++i) values.push_back(points_[i].first);
    return values;
  }

 private:
  void merge_chunk() {
    std::sort(chunk_.begin(), chunk_.end());
    const double step =
        std::max(static_cast<double>(chunk_.size()) / static_cast<double>(parts_), 1.0);
    const auto stride = static_cast<size_t>(step);
    for (size_t i = stride - 1; i < chunk_.size(); i += stride)
      points_.emplace_back(chunk_[i], step);
    if (!chunk_.empty()) {
      std::sort(points_.begin(), points_.end());
      compress(parts_);
    }
    chunk_.clear();
  }

  /// Interpolates `count` points of equal weight. It rounds where Keras does, since a boundary
  /// often falls on a value of the data.
  void compress(int64_t count) {
    if (std::ssize(points_) < count) return;
    std::vector<float> values;
    std::vector<float> ranks;
    for (const auto& [value, weight] : points_) {
      values.push_back(value);
      ranks.push_back((ranks.empty() ? 0 : ranks.back()) + weight);
    }
    std::vector<float> shares = ranks;
    for (float& share : shares) share /= ranks.back();
    points_.clear();
    const double step = 1 / static_cast<double>(count);
    double previous = 0;
    for (int64_t i = 0; i < count; ++i) {
      const double share = step + static_cast<double>(i) * step;
      const double rank = interpolate(share, shares, ranks);
      points_.emplace_back(interpolate(share, shares, values),
                           rank - std::exchange(previous, rank));
    }
  }

  static double interpolate(double x, const std::vector<float>& xs, const std::vector<float>& ys) {
    const size_t above = std::upper_bound(xs.begin(), xs.end(), x) - xs.begin();
    if (above == 0 || above == xs.size()) return above == 0 ? ys.front() : ys.back();
    const double left = xs[above - 1];
    const double low = ys[above - 1];
    return (ys[above] - low) / (xs[above] - left) * (x - left) + low;
  }

  int64_t parts_;
  std::vector<float> chunk_;
  /// Values and their weights.
  std::vector<std::pair<float, float>> points_;
};

class DiscretizationLayer : public Configured<DiscretizationOptions>, public Adaptable {
 public:
  explicit DiscretizationLayer(const DiscretizationOptions& options)
      : Configured("Discretization", options), boundaries_(options.bin_boundaries) {
    require(options.num_bins || !boundaries_.empty(),
            "Discretization: give the bin_boundaries or num_bins");
    require(std::is_sorted(boundaries_.begin(), boundaries_.end()),
            "Discretization: the bin_boundaries must not fall");
  }

  Config config() const override {
    Config options = Configured::config();
    if (!boundaries_.empty()) options.set("bin_boundaries", detail::encode(boundaries_));
    // With a dtype of its own it gets no `trainable`, which Keras's class refuses.
    options.set("dtype", compute_dtype() == DType::BFloat16 ? "mixed_bfloat16" : "float32");
    return options;
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    require(is_adapted() || stand_in_for_unknown(),
            "it has no bin_boundaries yet; adapt it, or train the model");
    const Tensor x = cast(inputs, DType::Float32);
    Tensor bins = zeros(x.shape(), DType::Int32);
    if (!boundaries_.empty()) {
      const Tensor is_below =
          expand_dims(x, -1) < constant(Array(boundaries_).astype(DType::Float32));
      bins = sum(cast(logical_not(is_below), DType::Int32), {-1});
    }
    depth_ = boundaries_.empty() ? options_.num_bins.value_or(1) : std::ssize(boundaries_) + 1;
    return encode_categories(bins, options_.output_mode, depth_, compute_dtype());
  }

  bool autocasts() const override { return false; }
  bool is_adapted() const override { return !boundaries_.empty() || options_.num_bins == 1; }

  std::unique_ptr<Adaptation> start_adapting() override {
    require(options_.num_bins.has_value(), "its options fix the bin_boundaries");
    return std::make_unique<Quantiles>(*this);
  }

 private:
  class Quantiles : public Adaptation {
   public:
    explicit Quantiles(DiscretizationLayer& layer)
        : layer_(layer), sketch_(layer.options_.epsilon) {}

    void add(const Array& batch) override { sketch_.add(batch.to_vector()); }
    std::string finish() override {
      std::vector<double> boundaries = sketch_.boundaries(layer_.options_.num_bins.value_or(1));
      require(!boundaries.empty() || layer_.options_.num_bins == 1, "it needs at least two values");
      // Few values give fewer bins, but later layers may be built for all of them.
      if (layer_.depth_ > 1 && layer_.options_.output_mode != "int")
        boundaries.resize(layer_.depth_ - 1, boundaries.empty() ? 0 : double{boundaries.back()});
      layer_.boundaries_ = std::move(boundaries);
      ++state_of(layer_).revision;
      return text("{} bins", layer_.boundaries_.size() + 1);
    }

   private:
    DiscretizationLayer& layer_;
    QuantileSketch sketch_;
  };

  std::vector<double> boundaries_;
  /// That of its last call, or 0.
  int64_t depth_ = 0;
};

}  // namespace

void DiscretizationOptions::fields(Fields& field) {
  constexpr double kMostBins = 1 << 20;
  list_field(field, "bin_boundaries", bin_boundaries);
  field("num_bins", num_bins, {.minimum = 1, .maximum = kMostBins});
  field("epsilon", epsilon, {.minimum = 1 / kMostBins, .maximum = 1});
  field("output_mode", output_mode, Rule::one_of({"int", "one_hot", "multi_hot", "count"}));
  field.ignore({"sparse"});
}

Discretization::Discretization(const Options& options) : Layer(DiscretizationLayer(options)) {}

void Discretization::adapt(const Array& x) const { adapt_layer(*this, x); }

void Discretization::adapt(const Dataset& batches) const { adapt_layer(*this, batches); }

}  // namespace lockstep
