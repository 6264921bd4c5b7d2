#include <fmt/core.h>
#include <gradfuse/ops/attention.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/linear.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/training/init.h>
#include <gradfuse/training/sequences.h>

#include <cmath>

#include "nn/common.h"

namespace gradfuse::nn {

using namespace common;

namespace {

constexpr std::string_view name = "MultiheadAttention";

/// Both masks as numbers to add to scores of shape (batch, heads, queries, keys), or undefined.
Tensor merged_masks(const AttentionCall& call, const Shape& scores, DType dtype, bool batched) {
  Tensor total;
  const auto add = [&](const char* role, const Tensor& mask, const Shape& wanted,
                       const Shape& shape) {
    if (mask.shape() != wanted)
      throw ShapeError(fmt::format("{}: {} must have the shape {}, but got {}", name, role,
                                   to_string(wanted), to_string(mask.shape())));
    if (mask.dtype() != bool_ && !is_floating_point(mask.dtype()))
      throw DTypeError(fmt::format("{}: {} must be bool or floating-point, but got {}", name, role,
                                   to_string(mask.dtype())));
    const Tensor terms =
        reshape((mask.dtype() == bool_ ? where(mask, -HUGE_VAL, 0.0) : mask).to(dtype), shape);
    total = total.defined() ? total + terms : terms;
  };
  const Dim &batch = scores[0], &queries = scores[2], &keys = scores[3];
  if (call.key_padding_mask.defined())
    add("key_padding_mask", call.key_padding_mask, batched ? Shape{batch, keys} : Shape(keys),
        {batch, 1, 1, keys});
  if (call.attn_mask.defined() && call.attn_mask.dim() == 3) {
    add("attn_mask", call.attn_mask, {batch * scores[1], queries, keys}, scores);
  } else if (call.attn_mask.defined()) {
    add("attn_mask", call.attn_mask, {queries, keys}, {queries, keys});
  }
  return total;
}

}  // namespace

MultiheadAttention::MultiheadAttention(const Dim& embed_dim, int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : in_proj_weight(filled(name, {3 * embed_dim, embed_dim}, 0, options.dtype)),
      out_proj(embed_dim, embed_dim, {options.bias, options.dtype}),
      num_heads(num_heads),
      dropout(checked_probability(name, options.dropout)),
      batch_first(options.batch_first) {
  if (num_heads < 1 || embed_dim % num_heads != 0)
    throw ShapeError(fmt::format("{}: num_heads must divide {} features, but got {}", name,
                                 to_string(embed_dim), num_heads));
  init::xavier_uniform(in_proj_weight);
  if (!out_proj.bias) return;
  in_proj_bias = filled(name, 3 * embed_dim, 0, options.dtype);
  init::constant(*out_proj.bias, 0);
}

std::pair<Tensor, std::optional<Tensor>> MultiheadAttention::forward(
    const Tensor& query, const Tensor& key, const Tensor& value, const AttentionCall& call) const {
  const Tensor weight = in_proj_weight, bias = value_of(in_proj_bias);
  const Dim width = weight.size(1);
  // Each is (batch, heads, steps, features of a head).
  const auto heads = [&](const Tensor& given, int64_t part) {
    const Tensor x = transpose(steps_first(name, given, batch_first), 0, 1);
    const Tensor own = narrow(weight, 0, part * width, width);
    const Tensor y =
        bias.defined() ? linear(x, own, narrow(bias, 0, part * width, width)) : linear(x, own);
    return transpose(reshape(y, {y.size(0), y.size(1), num_heads, width / num_heads}), 1, 2);
  };
  const Tensor q = heads(query, 0), k = heads(key, 1), v = heads(value, 2);
  if (key.dim() != query.dim() || k.size(0) != q.size(0) || value.shape() != key.shape()) {
    throw ShapeError(
        fmt::format("{}: needs one batch, and as many values as keys, but got {}, {} and {}", name,
                    to_string(query.shape()), to_string(key.shape()), to_string(value.shape())));
  }
  const bool batched = query.dim() == 3;
  AttentionOptions options{
      .attn_mask =
          merged_masks(call, {q.size(0), num_heads, q.size(2), k.size(2)}, q.dtype(), batched),
      .is_causal = call.is_causal};
  std::optional<Tensor> weights;
  if (call.need_weights) {
    weights = mean(
        scaled_dot_product_attention(q, k, eye(k.size(2), {q.dtype(), q.device()}), options), 1);
    if (!batched) weights = squeeze(*weights, 0);
  }
  if (dropout > 0 && is_training()) options.dropout_p = dropout;
  const Tensor mixed = flatten(transpose(scaled_dot_product_attention(q, k, v, options), 1, 2), 2);
  return {arranged_like(query, transpose(out_proj.forward(mixed), 0, 1), batch_first), weights};
}

}  // namespace gradfuse::nn
