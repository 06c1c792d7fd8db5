// Fine-tunes a GPT-2 from its safetensors with LoRA, saves the adapters alone, and generates. It
// also shows how to write layers of your own.
//
//     fine_tune_gpt2 FOLDER TOKENS.npy ADAPTERS.safetensors [EPOCHS [NEW_TOKENS]]
//
// FOLDER holds config.json and model.safetensors, such as those of distilbert/distilgpt2. TOKENS
// holds rows of token ids, and the first eight are the prompt. With 0 epochs, ADAPTERS is read.

#include <lockstep/lockstep.h>

#include <algorithm>
#include <cmath>
#include <iostream>

namespace ls = lockstep;
using TensorList = std::vector<ls::Tensor>;

namespace {

ls::Layer normalization(const ls::Config& config, const std::string& name) {
  return ls::LayerNormalization({.epsilon = config["layer_norm_epsilon"].number(), .name = name});
}

/// Called on {x}, or on {x, first position, keys, values}, which also gives the new keys and
/// values.
class Block : public ls::LayerDefinition {
 public:
  Block(const ls::Config& config, const std::string& name)
      : LayerDefinition(name),
        heads_(config["n_head"].integer()),
        width_(config["n_embd"].integer()),
        ln_1_(add_layer("ln_1", normalization(config, "ln_1"))),
        c_attn_(add_dense("attn.c_attn", 3 * width_)),
        c_proj_(add_dense("attn.c_proj", width_)),
        ln_2_(add_layer("ln_2", normalization(config, "ln_2"))),
        widen_(add_dense("mlp.c_fc", 4 * width_, "gelu_approximate")),
        narrow_(add_dense("mlp.c_proj", width_)) {}

  ls::Tensors call(const ls::Tensors& inputs, const ls::CallOptions& /*options*/) override {
    ls::Tensor x = inputs[0];
    TensorList qkv = ls::split(c_attn_(ln_1_(x)), 3, -1);
    for (ls::Tensor& part : qkv) part = ls::reshape(part, {x.dim(0), x.dim(1), heads_, -1});
    ls::Tensor positions = ls::arange(x.dim(1));
    const bool has_cache = inputs.size() > 1;
    if (has_cache) {
      positions = positions + inputs[1];
      for (const int i : {1, 2})
        qkv[i] = ls::dynamic_update_slice(inputs[i + 1], {0, inputs[1], 0, 0}, qkv[i]);
    }
    const ls::Tensor is_past = ls::expand_dims(positions, 1) >= ls::arange(qkv[1].dim(1));
    const ls::Tensor scores =
        ls::einsum("bqhd,bkhd->bhqk", qkv[0], qkv[1]) / std::sqrt(qkv[0].dim(3));
    const ls::Tensor mixed =
        ls::einsum("bhqk,bkhd->bqhd", ls::softmax(ls::where(is_past, scores, -1e9)), qkv[2]);
    x = x + c_proj_(ls::reshape(mixed, x.shape()));
    x = x + narrow_(widen_(ln_2_(x)));
    return has_cache ? ls::Tensors{x, qkv[1], qkv[2]} : ls::Tensors(x);
  }

 private:
  ls::Layer add_dense(const std::string& name, std::int64_t units,
                      const char* activation = "linear") {
    return add_layer(name, ls::Dense({.units = units,
                                      .activation = activation,
                                      .kernel_initializer = "zeros",
                                      .name = name}));
  }

  std::int64_t heads_, width_;
  ls::Layer ln_1_, c_attn_, c_proj_, ln_2_, widen_, narrow_;
};

/// Called on {ids}, it gives logits. Called on {ids, first position, the keys and values of each
/// block...}, it gives the logits of the last position, and the new keys and values.
class Gpt2 : public ls::LayerDefinition {
 public:
  explicit Gpt2(const ls::Config& config)
      : tokens_(add_table("wte", config["vocab_size"], config)),
        places_(add_table("wpe", config["n_positions"], config)),
        ln_f_(add_layer("ln_f", normalization(config, "ln_f"))) {
    for (int i = 0; i < config["n_layer"].integer(); ++i) {
      const std::string name = "h." + std::to_string(i);
      blocks_.push_back(add_layer(name, Block(config, name)));
    }
  }

  ls::Tensors call(const ls::Tensors& inputs, const ls::CallOptions& /*options*/) override {
    const bool has_cache = inputs.size() > 1;
    const ls::Tensor steps = ls::arange(inputs[0].dim(1));
    ls::Tensor x = tokens_(inputs[0]) + places_(has_cache ? steps + inputs[1] : steps);
    TensorList outputs(1);
    for (const ls::Layer& block : blocks_) {
      const std::size_t at = outputs.size() + 1;
      const ls::Tensors results =
          has_cache ? block({x, inputs[1], inputs[at], inputs[at + 1]}) : block(x);
      x = results[0];
      outputs.insert(outputs.end(), results.begin() + 1, results.end());
    }
    if (has_cache) x = ls::slice(x, 1, -1, x.dim(1));
    outputs[0] = ls::einsum("btd,vd->btv", ln_f_(x), tokens_.weights()[0]);
    return outputs;
  }

 private:
  ls::Layer add_table(const std::string& name, const ls::Config& rows, const ls::Config& config) {
    return add_layer(name, ls::Embedding({.input_dim = rows.integer(),
                                          .output_dim = config["n_embd"].integer(),
                                          .embeddings_initializer = "zeros",
                                          .name = name}));
  }

  ls::Layer tokens_, places_, ln_f_;
  std::vector<ls::Layer> blocks_;
};

/// The file calls "h.0/ln_1/gamma" "h.0.ln_1.weight", in some models with "transformer." before it.
void load_pretrained(const ls::Layer& model, const std::string& file) {
  const bool has_prefix = ls::list_safetensors(file).back().starts_with("transformer.");
  const ls::Group<ls::Variable> weights = model.named_weights();
  ls::Group<ls::Variable> renamed;
  for (const std::string& path : weights.names()) {
    const std::string layer = path.substr(0, path.rfind('/') + 1);
    const bool is_bias = path.ends_with("/bias") || path.ends_with("/beta");
    std::string name = (has_prefix ? "transformer." : "") + layer + (is_bias ? "bias" : "weight");
    std::ranges::replace(name, '/', '.');
    renamed.add(name, weights.at(path));
  }
  ls::load_safetensors(file, renamed);
}

/// Greedy decoding as one loop on the device. Its state is the ids, the position of the last of
/// them, and the keys and values, which each turn updates in place.
ls::Tensor generate(const ls::Layer& model, const ls::Config& config, const ls::Tensor& prompt,
                    std::int64_t count) {
  const std::int64_t rows = prompt.dim(0);
  const std::int64_t length = prompt.dim(1) + count;
  const auto advance = [&](TensorList state, std::int64_t unread) {
    const ls::Tensor ids = state[0];
    state[0] = ls::dynamic_slice(ids, {0, state[1]}, {rows, unread});
    const ls::Tensors results = model(ls::Tensors(state));
    state[1] = state[1] + unread;
    state[0] = ls::dynamic_update_slice(ids, {0, state[1]}, ls::argmax(results[0]));
    std::copy(results.begin() + 1, results.end(), state.begin() + 2);
    return state;
  };
  const std::int64_t heads = config["n_head"].integer();
  TensorList state = {ls::pad(prompt, 1, 0, count), ls::zeros({}, ls::DType::Int32)};
  state.resize(2 + 2 * config["n_layer"].integer(),
               ls::zeros({rows, length, heads, config["n_embd"].integer() / heads}));
  return ls::while_loop([&](const TensorList& now) { return now[1] < length - 1; },
                        [&](const TensorList& now) { return advance(now, 1); },
                        advance(state, prompt.dim(1)))[0];
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4)
    throw ls::Error("expected FOLDER TOKENS.npy ADAPTERS.safetensors [EPOCHS [NEW_TOKENS]]");
  const std::string folder = argv[1];
  const ls::Array tokens = ls::load_npy(argv[2]);
  const int epochs = argc > 4 ? std::stoi(argv[4]) : 1;
  const int new_tokens = argc > 5 ? std::stoi(argv[5]) : 20;
  if (tokens.shape().rank() != 2) throw ls::Error("expected token ids of shape (rows, length)");
  const std::int64_t length = tokens.shape()[1];

  const ls::Config config = ls::Config::parse(ls::read_file(folder + "/config.json"));
  const ls::Symbol input = ls::Input({1}, {.dtype = ls::DType::Int32});
  const ls::Layer gpt2 = Gpt2(config);
  gpt2(input);  // The first call makes the weights.
  load_pretrained(gpt2, folder + "/model.safetensors");
  gpt2.enable_lora({.rank = 8, .alpha = 16}, {"attn.c_attn"});

  const ls::Tensor ids = ls::constant(tokens);
  if (epochs > 0) {
    ls::check_writable(argv[3]);
    ls::Model model(gpt2);
    model.compile({.optimizer = ls::Adam({.learning_rate = 1e-3}),
                   .loss = ls::SparseCategoricalCrossentropy({.from_logits = true})});
    model.fit(ls::slice(ids, 1, 0, -1).value(), ls::slice(ids, 1, 1, length).value(),
              {.batch_size = 4, .epochs = epochs});
    ls::save_safetensors(argv[3], gpt2.lora_weights());
  } else {
    ls::load_safetensors(argv[3], gpt2.lora_weights());
  }

  const ls::Step decode = ls::Strategy().compile([&](const ls::Batch& batch) {
    return ls::Logs{{"ids", generate(gpt2, config, batch.x, new_tokens)}};
  });
  const ls::Array prompt =
      ls::slice(ids, 1, 0, std::min<std::int64_t>(length, 8)).value().rows(0, 1);
  std::cout << "Generated:";
  for (const int id : decode(ls::Element{prompt}).array("ids").to_vector<int>())
    std::cout << ' ' << id;
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
