#include "model.h"

#include <cmath>

#include "files.h"

namespace {

gf::GeluApproximation gelu_named(const std::string& name) {
  if (name == "gelu" || name == "gelu_python") return gf::GeluApproximation::None;
  if (name == "gelu_new" || name == "gelu_fast" || name == "gelu_pytorch_tanh")
    return gf::GeluApproximation::Tanh;
  throw gf::FormatError("the activation_function must be a GELU, but got \"" + name + '"');
}

Config read_config(const std::filesystem::path& path) {
  const nlohmann::json json = read_json(path);
  if (json.value("model_type", "") != "gpt2")
    throw gf::FormatError(path.string() + " does not describe a GPT-2");
  if (json.value("add_cross_attention", false))
    throw gf::FormatError(path.string() + " has add_cross_attention, which needs an encoder");
  const int64_t width = json.at("n_embd");
  const nlohmann::json inner_width = json.value("n_inner", nlohmann::json());
  return {json.at("n_layer"),
          json.at("n_head"),
          width,
          inner_width.is_null() ? 4 * width : inner_width.get<int64_t>(),
          json.at("n_positions"),
          json.at("vocab_size"),
          json.value("layer_norm_epsilon", 1e-5),
          json.value("embd_pdrop", 0.1),
          json.value("attn_pdrop", 0.1),
          json.value("resid_pdrop", 0.1),
          json.value("scale_attn_weights", true),
          json.value("scale_attn_by_inverse_layer_idx", false),
          json.value("tie_word_embeddings", true),
          gelu_named(json.value("activation_function", "gelu_new"))};
}

Gpt2 make_model(const Config& config) {
  const int64_t width = config.width;
  const auto projection = [](int64_t inputs, int64_t outputs) {
    return Projection{
        {}, gf::Variable(gf::zeros({inputs, outputs})), gf::Variable(gf::zeros(outputs))};
  };
  const auto norm = [&] { return gf::nn::LayerNorm(config.width, {.eps = config.eps}); };
  std::vector<Block> blocks;
  for (int64_t layer = 0; layer < config.layers; ++layer)
    blocks.push_back(
        {norm(),
         {projection(width, 3 * width), projection(width, width)},
         norm(),
         {projection(width, config.inner_width), projection(config.inner_width, width)}});
  std::optional<gf::nn::Linear> head;
  if (!config.is_tied) head = gf::nn::Linear(width, config.symbols, {.bias = false});
  return {
      {},     config,         {config.symbols, width}, {config.positions, width}, std::move(blocks),
      norm(), std::move(head)};
}

double attention_scale(const Config& config, size_t layer) {
  const int64_t head_width = config.width / config.heads;
  return (config.scales_by_width ? 1 / std::sqrt(head_width) : 1) /
         (config.scales_by_layer ? static_cast<double>(layer + 1) : 1);
}

gf::Tensor attend(const Config& config, const Attention& attn, const gf::Tensor& x, double scale,
                  Past& past) {
  const gf::Tensor packed = gf::reshape(
      attn.c_attn(x), {x.size(0), x.size(1), 3, config.heads, config.width / config.heads});
  const auto part = [&](int number) { return gf::transpose(gf::select(packed, 2, number), 1, 2); };
  const bool starts = !past.keys.defined();
  past = starts ? Past{part(1), part(2)}
                : Past{gf::concat({past.keys, part(1)}, 2), gf::concat({past.values, part(2)}, 2)};
  const double dropout = gf::current_phase() == gf::Phase::Train ? config.attention_dropout : 0;
  const gf::Tensor mixed = gf::scaled_dot_product_attention(
      part(0), past.keys, past.values, {.dropout_p = dropout, .is_causal = starts, .scale = scale});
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
    if (name.ends_with(".attn.bias") || name.ends_with(".masked_bias")) continue;
    weights[name.starts_with(prefix) ? name.substr(prefix.size()) : name] = value;
  }
  if (const auto last = config.is_tied ? weights.find("lm_head.weight") : weights.end();
      last != weights.end()) {
    weights.emplace("wte.weight", last->second);
    weights.erase(last);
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
    const double scale = attention_scale(config, layer);
    x = x + gf::dropout(attend(config, attn, ln_1(x), scale, past[layer]), config.residual_dropout);
    const gf::Tensor wide = gf::gelu(mlp.c_fc(ln_2(x)), {.approximate = config.gelu});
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
