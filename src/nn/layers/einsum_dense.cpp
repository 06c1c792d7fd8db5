#include <map>

#include "nn/layers/lora.h"

namespace lockstep {
namespace {

/// The letters of an equation, without its "...".
struct EinsumLetters {
  explicit EinsumLetters(const std::string& equation) {
    const size_t comma = equation.find(',');
    const size_t arrow = equation.find("->");
    require(arrow != std::string::npos && comma < arrow,
            R"(expected an equation such as "abc,cd->abd", got "{}")", equation);
    input = equation.substr(0, comma);
    kernel = equation.substr(comma + 1, arrow - comma - 1);
    output = equation.substr(arrow + 2);
    dots_first = input.starts_with("...");
    std::erase(input, '.');
    std::erase(output, '.');
  }

  std::string input, kernel, output;
  bool dots_first;
};

class EinsumDenseLayer : public WithLora<EinsumDenseOptions> {
 public:
  using WithLora::WithLora;

  void build(const std::vector<Shape>& shapes) override {
    const EinsumLetters letters(options_.equation);
    const std::map<char, int64_t> sizes = sizes_of(letters, shapes[0]);
    const auto size_of_axis = [&](char letter) {
      require(sizes.contains(letter),
              R"(neither the input nor output_shape gives the size of '{}' in "{}")", letter,
              options_.equation);
      return sizes.at(letter);
    };
    Shape kernel;
    int64_t fan_out = 1;
    for (const char letter : letters.kernel) {
      kernel.push_back(size_of_axis(letter));
      if (contains(letters.output, letter)) fan_out *= kernel.back();
    }
    const WeightOptions options = kernel_options(options_);
    const Variable made = add_weight("kernel", kernel, with_fan_out(options, fan_out));
    if (!options_.bias_axes) return attach_to(made, options);

    Shape bias;
    for (const char letter : *options_.bias_axes) {
      require(contains(letters.output, letter),
              R"(the bias axis '{}' is not in the output of "{}")", letter, options_.equation);
    }
    for (const char letter : letters.output) {
      const bool varies = contains(*options_.bias_axes, letter);
      if (varies || !bias.empty()) bias.push_back(varies ? size_of_axis(letter) : 1);
    }
    if (!letters.dots_first) bias = bias + Shape(shapes[0].size() - letters.input.size(), 1);
    bias_ = add_weight("bias", bias, bias_options(options_));
    attach_to(made, options);
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    const Tensor y = add_bias(einsum(options_.equation, inputs, kernel()), bias_);
    return options_.activation(is_enabled() ? y + adapted(inputs) : y);
  }

 private:
  Tensor adapted(const Tensor& x) const {
    const std::string& equation = options_.equation;
    const EinsumLetters letters(equation);
    // In the usual case nothing of the kernel's size is computed, forwards or backwards.
    if (equation.back() == letters.kernel.back() && !contains(letters.input, equation.back()))
      return through_b(einsum(equation, x, a_));
    return einsum(equation, x, through_b(a_));
  }

  std::map<char, int64_t> sizes_of(const EinsumLetters& letters, const Shape& input) const {
    const Shape& output = options_.output_shape;
    require(letters.input.size() <= input.size() && output.size() <= letters.output.size(),
            "\"{}\" does not fit an input of shape {} and an output_shape of {}", options_.equation,
            input, output);
    std::map<char, int64_t> sizes;
    const size_t skipped = letters.dots_first ? input.size() - letters.input.size() : 0;
    for (size_t i = 0; i < letters.input.size(); ++i) sizes[letters.input[i]] = input[skipped + i];
    for (size_t i = 0; i < output.size(); ++i) {
      if (output[i] == kUnknown) continue;
      const char letter = letters.output[letters.output.size() - output.size() + i];
      require(!sizes.contains(letter) || compatible({sizes[letter]}, {output[i]}),
              "the input {} and the output_shape {} differ in the size of '{}'", input, output,
              letter);
      sizes[letter] = output[i];
    }
    return sizes;
  }

  /// An initializer takes its fans from a shape, so it is shown the matrix that the kernel acts as.
  static WeightOptions with_fan_out(WeightOptions weight, int64_t fan_out) {
    const Initializer given = weight.initializer;
    if (!given || holds_unsaveable(given.to_config()) ||
        same_name(described_name(given.to_config()), "Orthogonal"))
      return weight;
    weight.initializer = Initializer([given, fan_out](const Shape& shape) {
      return given({shape.elements() / fan_out, fan_out}).reshape(shape);
    });
    return weight;
  }

  Variable bias_;
};

}  // namespace

void EinsumDenseOptions::fields(Fields& field) {
  field("equation", equation);
  field("output_shape", output_shape, Rule::positive());
  field("bias_axes", bias_axes);
  kernel_and_bias_fields(field, *this);
  lora_fields(field, lora_rank, lora_alpha);
}

EinsumDense::EinsumDense(const Options& options)
    : Layer(EinsumDenseLayer("EinsumDense", options)) {}

// Keras notes in the initializer which axes make its fans. The equation says the same.
Layer load_einsum_dense(const Config& config) {
  Config options = config;
  Config initializer = config["kernel_initializer"];
  if (initializer["config"].is_object()) {
    Config settings = initializer["config"];
    settings.erase("input_axes");
    settings.erase("output_axes");
    initializer.set("config", settings);
    options.set("kernel_initializer", initializer);
  }
  return from_options<EinsumDense>(options);
}

}  // namespace lockstep
