#include "support/random_program.h"

#include "ops/families.h"

namespace lockstep {
namespace {

/// What a step works on. x and y are (batch, time, channels), and so is its result.
struct Stage {
  Tensor x, y;
  /// Of that shape too, and never negative.
  Tensor ids;
  /// (channels, channels)
  Tensor weight;
  int axis;
  bool is_exact;
  Chooser& choose;
  const RandomStream& random;

  int64_t size() const { return x.dim(axis); }
  Tensor positions() const { return mod(ids, size()); }
  Tensor some_positions(const Shape& shape) const {
    return constant(random_ids(shape, static_cast<int>(size()), choose.between(0, 999)));
  }
  Scatter mode() const { return static_cast<Scatter>(choose.between(0, 3)); }
  /// Keeps values small, and in the dtype of x.
  Tensor tamed(const Tensor& value) const {
    return cast(is_exact ? mod(cast(value, DType::Int32), 3) : tanh(value), x.dtype());
  }
  Tensor mixed(const Tensor& value) const { return tamed(matmul(value, weight) + y); }
};

using S = const Stage&;
using NamedSteps = std::vector<std::pair<std::string, Tensor (*)(S)>>;
using List = const TensorList&;

NamedSteps indexing_steps() {
  return {
      {"take", [](S s) { return take(s.x, s.some_positions({s.size()}) - s.size(), s.axis); }},
      {"take rows", [](S s) { return sum(take(s.weight, mod(s.ids, s.x.dim(2))), {2}) + s.x; }},
      {"take_along_axis", [](S s) { return take_along_axis(s.x, s.positions(), s.axis); }},
      {"gather_nd",
       [](S s) {
         return s.x + gather_nd(s.y, stack({mod(s.ids, s.x.dim(0)), mod(s.ids, s.x.dim(1)),
                                            mod(s.ids, s.x.dim(2))},
                                           -1));
       }},
      {"scatter",
       [](S s) { return scatter(s.x, s.some_positions({s.size()}), s.y, s.mode(), s.axis); }},
      {"scatter_along_axis",
       [](S s) { return scatter_along_axis(s.x, s.positions(), s.y, s.mode(), s.axis); }},
      {"segments",
       [](S s) {
         const Tensor ids = mod(max(s.ids, {2}), 2);
         return s.x + mean(cast(segment_sum(s.y, ids, 2), DType::Float32), {0}) * 2 +
                max(segment_max(s.tamed(s.y + 0), ids, 2), {0});
       }},
      {"blocks",
       [](S s) {
         std::vector<Operand> from = {0, 0, 0};
         std::vector<Operand> to = from;
         from[s.axis] = mod(sum(s.ids), 2);
         to[s.axis] = 1;
         return dynamic_update_slice(
             s.x, to, dynamic_slice(s.y, from, s.x.shape().with(s.axis, s.size() - 1)));
       }},
      {"sort", [](S s) { return sort(s.x, s.axis, s.choose.flip()); }},
      {"top_k",
       [](S s) {
         const TopK best = top_k(s.is_exact ? s.x : s.ids, 2);
         return s.x + sum(take_along_axis(s.y, best.indices), {2}, true);
       }},
      {"pad",
       [](S s) {
         const auto mode = s.choose.among<std::string>({"reflect", "symmetric", "edge", "wrap"});
         return slice(pad(s.x, s.axis, s.size() + 1, s.size(), mode), s.axis, 1, 3 * s.size(), 3);
       }},
      {"empties",
       [](S s) {
         const Tensor none = slice(s.y, s.axis, 1, 1);
         return concatenate({none, s.x, none}, s.axis) + sum(none, {s.axis}, true);
       }},
      {"moves",
       [](S s) {
         return flip(transpose(reshape(transpose(s.x), {s.x.dim(2), -1, s.x.dim(0)})), s.axis);
       }},
  };
}

NamedSteps arithmetic_steps() {
  return {
      {"cumsum", [](S s) { return cumsum(s.x, s.axis); }},
      {"products",
       [](S s) { return s.tamed(cumprod(s.x, s.axis)) + s.tamed(prod(s.y, {s.axis}, true)); }},
      {"extremes",
       [](S s) {
         return s.tamed(min(s.x, {s.axis}, true)) + s.tamed(max(s.y, {s.axis}, true)) + s.x;
       }},
      {"einsum",
       [](S s) {
         return einsum("btc,cd,ee->btd", {s.x, s.weight, s.weight});
       }},
      {"elementwise",
       [](S s) {
         if (s.is_exact)
           return where(s.x <= s.y, floor_divide(s.x + 5, s.y + 1), abs(s.x) * sign(s.y) - 1);
         return atan2(s.x, s.y + 2) + asinh(s.x) * cosh(s.y) + logaddexp(s.x, s.y) + tan(s.x / 2);
       }},
      {"bits",
       [](S s) {
         const Tensor n = is_integer(s.x.dtype()) ? s.x : s.ids;
         const Tensor bits = bitwise_xor(right_shift(bitwise_not(n), n), left_shift(n, 7));
         return s.x + cast(mod(bitwise_or(bitwise_and(bits, 77), n), 3), s.x.dtype());
       }},
      {"conv",
       [](S s) {
         const Tensor kernel = stack({s.weight, transpose(s.weight)});
         return conv(s.x, kernel, {.padding = "same", .dilation_rate = {2}}) +
                slice(conv_transpose(s.y, kernel, {.strides = {2}}), 1, 0, 2 * s.x.dim(1), 2);
       }},
      {"conv in 3 dimensions",
       [](S s) {
         const Tensor kernel = reshape(slice(reshape(s.weight, {-1}), 0, 0, 4), {2, 1, 2, 1, 1});
         const Tensor volumes = reshape(s.x, {s.x.dim(0), s.x.dim(1), 1, s.x.dim(2), 1});
         return reshape(conv(volumes, kernel, {.padding = "same"}), s.x.shape());
       }},
      {"pooling",
       [](S s) {
         const SlidingOptions same{.strides = {1}, .padding = "same"};
         return max_pool(s.x, {2}, same) + 2 * average_pool(s.y, {2}, same);
       }},
      {"resampling",
       [](S s) {
         const ResizeOptions options{s.is_exact ? "nearest" : "bicubic", true};
         const Tensor large = resize_images(expand_dims(s.x, -1), {9, 4}, options);
         return squeeze(sample_images(large, s.ids, s.positions() - 1, {.fill_mode = "reflect"}),
                        -1);
       }},
      {"random",
       [](S s) {
         const Tensor drawn = s.random.integers(s.x.shape(), 0, 3) + s.random.categorical(s.ids);
         return s.random.shuffle(s.x, s.axis) + cast(mod(drawn, 2), s.x.dtype());
       }},
  };
}

NamedSteps body_steps() {
  return {
      {"cond",
       [](S s) {
         const auto noisy = [&] {
           return TensorList{s.tamed(s.x + s.random.integers(s.x.shape(), 0, 2))};
         };
         return cond(
             mod(sum(s.ids), 2), [&] { return TensorList{s.mixed(s.x)}; }, noisy)[0];
       }},
      {"while",
       [](S s) {
         const auto body = [&](List now) {
           return TensorList{now[0] + 1, s.mixed(now[1] + s.tamed(sum(now[1], {s.axis}, true)))};
         };
         const auto most = s.choose.flip() ? std::optional<int64_t>(2) : std::nullopt;
         return while_loop([&](List now) { return now[0] <= mod(max(s.ids), 3); }, body,
                           {zeros({}, DType::Int32), s.x}, most)[1];
       }},
      {"scan",
       [](S s) {
         const Tensor items = moveaxis(s.x, s.axis, 0);
         const auto body = [&](List carry, List item) {
           const Tensor next =
               s.tamed(carry[0] + item[0] + s.random.integers(item[0].shape(), 0, 2));
           return ScanResult{{next}, {next}};
         };
         const Tensor first = zeros(items.shape().axes(1, 3), s.x.dtype());
         return moveaxis(scan(body, {first}, {items}, s.choose.flip()).outputs[0], 0, s.axis);
       }},
      {"remat",
       [](S s) {
         const auto body = [&](List x) {
           return TensorList{s.mixed(s.mixed(x[0])) * s.random.integers(s.x.shape(), 1, 3)};
         };
         return remat(body, {s.x})[0];
       }},
      {"custom_gradient",
       [](S s) {
         const auto times_y = [&](List x) {
           const Tensor twice = x[0] + x[0];
           return WithGradient{{x[0] * x[0] * s.y},
                               [&s, twice](List dy) { return TensorList{dy[0] * twice * s.y}; }};
         };
         return custom_gradient(times_y, {s.x})[0];
       }},
  };
}

const NamedSteps& all_steps() {
  static const NamedSteps steps = [] {
    NamedSteps all = indexing_steps();
    append(all, arithmetic_steps());
    append(all, body_steps());
    return all;
  }();
  return steps;
}

constexpr int kStepsInProgram = 5;
constexpr int kDTypeCount = static_cast<int>(DType::Float64) + 1;

// Both counts are primes, so steps and dtypes meet in ever new pairs.
const NamedSteps::value_type& step_of(int seed, int place) {
  return all_steps()[(seed * kStepsInProgram + place) * 11 % all_steps().size()];
}

DType dtype_of_step(RandomProgram::Kind kind, int seed, int place) {
  if (kind == RandomProgram::Kind::Smooth) return seed % 3 == 2 ? DType::Float64 : DType::Float32;
  return static_cast<DType>((seed * kStepsInProgram + place) % kDTypeCount);
}

}  // namespace

int RandomProgram::seeds_for_all_steps() {
  return static_cast<int>(ceil_div(std::ssize(all_steps()), kStepsInProgram));
}

RandomProgram::RandomProgram(Kind kind, int seed) : kind_(kind), seed_(seed), random_(seed) {
  Chooser choose(seed);
  const Shape shape{choose.between(2, 7), choose.between(2, 5), choose.between(2, 4)};
  const auto values = [&](const Shape& own) {
    return kind == Kind::Exact ? random_ids(own, 3, choose.between(0, 999)) : choose.normal(own);
  };
  inputs = {values(shape), values(shape), random_ids(shape, 9, seed)};
  weight_ = Variable(values({shape[2], shape[2]}));
}

Tensors RandomProgram::outputs(const Tensors& given) const {
  Chooser choose(seed_ + 1);
  TensorList values = {given[1], given[0]};
  for (int place = 0; place < kStepsInProgram; ++place) {
    const DType dtype = dtype_of_step(kind_, seed_, place);
    const Stage stage{cast(values.back(), dtype),
                      cast(values[choose.between(0, place)], dtype),
                      given[2],
                      cast(weight_, dtype),
                      choose.between(0, 2),
                      kind_ == Kind::Exact,
                      choose,
                      random_};
    const Tensor result = step_of(seed_, place).second(stage);
    values.push_back(stage.is_exact ? mod(cast(result, DType::Int32), 3) : sin(result));
  }
  return sublist(values, 2);
}

std::vector<Array> RandomProgram::run(const Strategy& strategy) const {
  const Logs logs = strategy.compile([&](const Batch& batch) {
    TensorList results = outputs(batch.x).items();
    if (kind_ == Kind::Smooth) {
      append(results, gradients(square(results.back()), {batch.x[0], batch.x[1], weight_.read()}));
    }
    Logs named;
    for (const Tensor& result : results) named.set(std::to_string(named.names().size()), result);
    return named;
  })(Element{inputs});
  std::vector<Array> results;
  for (const std::string& name : logs.names()) results.push_back(logs.array(name));
  results.push_back(random_.counter().value());
  return results;
}

std::string RandomProgram::describe() const {
  std::vector<std::string> steps;
  for (int place = 0; place < kStepsInProgram; ++place)
    steps.push_back(
        text("{} in {}", step_of(seed_, place).first, dtype_of_step(kind_, seed_, place)));
  return text("seed {}, shape {}: {}", seed_, inputs[0].shape(), join(steps));
}

}  // namespace lockstep
