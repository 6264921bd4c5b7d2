#include "model.h"

#include "files.h"

namespace {

Config read_config(const std::filesystem::path& path) {
  const nlohmann::json json = read_json(path);
  if (json.value("model_type", "") != "gpt2" ||
      json.value("activation_function", "gelu_new") != "gelu_new")
    throw gf::FormatError(path.string() + " does not describe a GPT-2");
  return {json.at("n_layer"),
          json.at("n_head"),
          json.at("n_embd"),
          json.at("n_positions"),
          json.at("vocab_size"),
          json.value("layer_norm_epsilon", 1e-5),
          json.value("embd_pdrop", 0.1),
          json.value("attn_pdrop", 0.1),
          json.value("resid_pdrop", 0.1)};
}

Gpt2 make_model(const Config& config) {
  const auto projection = [&](int inputs, int outputs) {
    const gf::Dim size = outputs * config.width;
    return Projection{
        {}, gf::Variable(gf::zeros({inputs * config.width, size})), gf::Variable(gf::zeros(size))};
  };
  const auto norm = [&] { return gf::nn::LayerNorm(config.width, {.eps = config.eps}); };
  std::vector<Block> blocks;
  for (int64_t layer = 0; layer < config.layers; ++layer)
    blocks.push_back({norm(),
                      {projection(1, 3), projection(1, 1)},
                      norm(),
                      {projection(1, 4), projection(4, 1)}});
  return {{},
          config,
          {config.symbols, config.width},
          {config.positions, config.width},
          std::move(blocks),
          norm()};
}

gf::Tensor attend(const Config& config, const Attention& attn, const gf::Tensor& x, Past& past) {
  const gf::Tensor packed = gf::reshape(
      attn.c_attn(x), {x.size(0), x.size(1), 3, config.heads, config.width / config.heads});
  const auto part = [&](int number) { return gf::transpose(gf::select(packed, 2, number), 1, 2); };
  const bool starts = !past.keys.defined();
  past = starts ? Past{part(1), part(2)}
                : Past{gf::concat({past.keys, part(1)}, 2), gf::concat({past.values, part(2)}, 2)};
  const double dropout = gf::current_phase() == gf::Phase::Train ? config.attention_dropout : 0;
  const gf::Tensor mixed = gf::scaled_dot_product_attention(
      part(0), past.keys, past.values, {.dropout_p = dropout, .is_causal = starts});
  return attn.c_proj(gf::flatten(gf::transpose(mixed, 1, 2), 2));
}

}  // namespace

Gpt2 Gpt2::load(const std::filesystem::path& folder) {
  const Config config = read_config(folder / "config.json");
  // Under "meta" the first weights take no time and no memory.
  Gpt2 model = [&] {
    gf::ExecutionContext context;
    context.backend = "meta";
    const auto scope = context.enter();
    return make_model(config);
  }();

  // Some files have a prefix, the causal masks, or the tied last layer.
  constexpr std::string_view prefix = "transformer.";
  gf::io::NamedTensors weights;
  for (const auto& [name, value] : gf::io::load_safetensors(folder, {.mapped = true})) {
    if (name.ends_with(".attn.bias") || name.ends_with(".masked_bias") || name == "lm_head.weight")
      continue;
    weights[name.starts_with(prefix) ? name.substr(prefix.size()) : name] = value;
  }
  gf::io::load_into(model, weights);
  return model;
}

gf::Tensor Gpt2::forward(const gf::Tensor& tokens, std::vector<Past>& past) const {
  const gf::Dim start = past.empty() ? 0 : past[0].keys.size(2);
  past.resize(h.size());
  gf::Tensor x =
      gf::dropout(wte(tokens) + wpe(gf::arange(tokens.size(1)) + start), config.embedding_dropout);
  for (size_t layer = 0; layer < h.size(); ++layer) {
    const auto& [ln_1, attn, ln_2, mlp] = h[layer];
    x = x + gf::dropout(attend(config, attn, ln_1(x), past[layer]), config.residual_dropout);
    const gf::Tensor wide =
        gf::gelu(mlp.c_fc(ln_2(x)), {.approximate = gf::GeluApproximation::Tanh});
    x = x + gf::dropout(mlp.c_proj(wide), config.residual_dropout);
  }
  return ln_f(x);
}

gf::Tensor Gpt2::loss(const gf::Tensor& tokens) const {
  const gf::Dim steps = tokens.size(1) - 1;
  std::vector<Past> past;
  const gf::Tensor features = forward(gf::narrow(tokens, 1, 0, steps), past);
  return gf::cross_entropy(logits(gf::flatten(features, 0, 1)),
                           gf::flatten(gf::narrow(tokens, 1, 1, steps)));
}
