#pragma once

#include <gradfuse/gradfuse.h>

#include <filesystem>
#include <optional>
#include <vector>

namespace gf = gradfuse;

struct Config {
  int64_t layers, heads, width, inner_width, positions, symbols;
  double eps, embedding_dropout, attention_dropout, residual_dropout;
  /// Whether attention's scores are divided by the root of a head's width, and by the layer's
  /// number.
  bool scales_by_width, scales_by_layer;
  /// Whether the last layer has the weights of the first.
  bool is_tied;
  gf::GeluApproximation gelu;
  GRADFUSE_FIELDS(layers, heads, width, inner_width, positions, symbols, eps, embedding_dropout,
                  attention_dropout, residual_dropout, scales_by_width, scales_by_layer, is_tied,
                  gelu)
};

/// GPT-2 keeps its weights as (inputs, outputs).
struct Projection final : gf::nn::Module<Projection> {
  gf::Variable weight, bias;
  GRADFUSE_FIELDS(weight, bias)
  gf::Tensor forward(const gf::Tensor& x) const { return gf::matmul(x, weight) + bias; }
};

/// A block's keys and values so far, each of shape (batch, heads, steps, features of a head).
struct Past {
  gf::Tensor keys, values;
  GRADFUSE_FIELDS(keys, values)
};

struct Attention {
  Projection c_attn, c_proj;
  GRADFUSE_FIELDS(c_attn, c_proj)
};

struct Perceptron {
  Projection c_fc, c_proj;
  GRADFUSE_FIELDS(c_fc, c_proj)
};

struct Block {
  gf::nn::LayerNorm ln_1;
  Attention attn;
  gf::nn::LayerNorm ln_2;
  Perceptron mlp;
  GRADFUSE_FIELDS(ln_1, attn, ln_2, mlp)
};

/// The fields have the names of the published weights.
struct Gpt2 final : gf::nn::Module<Gpt2> {
  Config config;
  gf::nn::Embedding wte, wpe;
  std::vector<Block> h;
  gf::nn::LayerNorm ln_f;
  std::optional<gf::nn::Linear> lm_head;
  GRADFUSE_FIELDS(config, wte, wpe, h, ln_f, lm_head)

  /// From a folder with a `config.json` and safetensors.
  static Gpt2 load(const std::filesystem::path& folder);

  /// The features after each of (batch, steps) tokens. `past` is empty, or has what earlier tokens
  /// left, and then there must be one step. This adds to it.
  gf::Tensor forward(const gf::Tensor& tokens, std::vector<Past>& past) const;
  gf::Tensor logits(const gf::Tensor& features) const {
    return gf::linear(features, lm_head ? lm_head->weight : wte.weight);
  }
  /// The mean surprise at each token but the first.
  gf::Tensor loss(const gf::Tensor& tokens) const;
};
