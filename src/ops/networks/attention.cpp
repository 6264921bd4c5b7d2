#include <gradfuse/ops/activations.h>
#include <gradfuse/ops/assembly.h>
#include <gradfuse/ops/attention.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/rearranging.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/composites.h"
#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/composite.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

/// The plain form of attention. It scales the queries and normalises the output, and not the
/// scores, since those usually have far fewer elements.
Tensor attend(Inputs in, Settings settings, const Shape& symbols) {
  const Tensor& mask = in[4];
  Tensor scores = apply(Prim::Contract, {widened(in[0]) * in[3], transposed(widened(in[1]))});
  const Shape shape = scores.shape();
  const size_t keys = shape.size() - 1;
  if (mask.dim() > 0)
    scores = mask.dtype() == bool_ ? where(mask, scores, -HUGE_VAL) : scores + widened(mask);
  if (settings[Attention::is_causal] != 0) {
    const Tensor queries = along_axis(
        positions_along(shape[keys - 1], 0) + symbols[Attention::first_query], shape, keys - 1);
    scores = where(positions_along(shape, keys) <= queries, scores, -HUGE_VAL);
  }
  const Tensor largest =
      keep_axes(apply(Prim::Max, {detach(scores)}, attr::Reduce{keys}), shape, keys, true);
  const Tensor weights = exp(scores - where(largest == -HUGE_VAL, 0, largest));
  const Tensor total = sum(weights, Axes(keys), {.keepdim = true});
  const Tensor mixed =
      apply(Prim::Contract, {in[5].dim() > 0 ? weights * in[5] : weights, widened(in[2])});
  return cast(mixed * (1 / where(total == 0, 1, total)), in[0].dtype());
}

constexpr CompositeDefinition attention{Attention::name, attend};

/// `in` has the inputs that `Attention` lists.
Tensor call_attention(const Tensors& in, bool causal) {
  // Positions in `sizes`. After the three that `Attention` names come the width of a key, the width
  // of a value, and then the batch sizes.
  constexpr int64_t queries = Attention::queries, keys = Attention::keys, width = 3,
                    value_width = 4;
  Shape sizes = {in[0].size(-2), in[1].size(-2), 0, in[0].size(-1), in[2].size(-1)};
  Axes batch;
  for (const Dim& size : std::span(in[0].shape()).first(in[0].shape().size() - 2)) {
    batch.push_back(std::ssize(sizes));
    sizes.push_back(size);
  }
  const auto matrices = [&](const Tensor& x, int64_t rows, int64_t columns) {
    if (x.dim() == 0) return CompositeInput{x, {}};
    CompositeInput input{x, batch};
    input.sizes.push_back(rows);
    input.sizes.push_back(columns);
    return input;
  };
  const std::array inputs = {matrices(in[0], queries, width),    matrices(in[1], keys, width),
                             matrices(in[2], keys, value_width), CompositeInput{in[3], {}},
                             matrices(in[4], queries, keys),     matrices(in[5], queries, keys)};
  return named_composite(attention, inputs, sizes, Axes(causal ? 1 : 0));
}

/// Broadcasts the queries, the keys and the values to the same leading axes.
Tensors with_one_batch(Tensors all) {
  std::optional<Shape> batch = Shape();
  for (const Tensor& x : all) {
    if (batch) batch = broadcast_shapes(*batch, Shape(x.shape().begin(), x.shape().end() - 2));
  }
  if (!batch) {
    fail<ShapeError>("the leading axes must broadcast, but got {}, {} and {}", type_of(all[0]),
                     type_of(all[1]), type_of(all[2]));
  }
  // Two sizes may be different symbols that a guard makes equal. Primitives need them to be the
  // same symbol, so each shared size is taken from one tensor.
  const std::array<Shape, 3> matrices = {{{all[0].size(-2), all[0].size(-1)},
                                          {all[1].size(-2), all[0].size(-1)},
                                          {all[1].size(-2), all[2].size(-1)}}};
  for (size_t i = 0; i < all.size(); ++i) {
    Shape shape = *batch;
    shape.append(matrices[i].begin(), matrices[i].end());
    all[i] = broadcast_to(all[i], shape);
  }
  return all;
}

/// How many of the query's heads share each head of `x`.
Dim group_of(const Tensor& x, const Tensor& query) {
  if (x.dim() < 3 || query.dim() < 3 || is_zero(x.size(-3)) || query.size(-3) % x.size(-3) != 0) {
    fail<ShapeError>("enable_gqa needs heads that divide those of {}, but got {}", type_of(query),
                     type_of(x));
  }
  return query.size(-3) / x.size(-3);
}

/// Gives the heads of a group an axis of their own, along which its keys and values broadcast.
/// Returns whether it did, which it need not if no heads are shared.
bool group_heads(Tensor& query, Tensor& key, Tensor& value) {
  const Dim of_keys = group_of(key, query), of_values = group_of(value, query);
  if (of_keys != of_values) {
    key = repeat_interleave(key, of_keys, -3);
    value = repeat_interleave(value, of_values, -3);
  }
  if (of_keys != of_values || is(of_keys, 1)) return false;
  query = unflatten(query, -3, {key.size(-3), of_keys});
  key = unsqueeze(key, -3);
  value = unsqueeze(value, -3);
  return true;
}

/// The user's mask has one axis for all the heads.
Tensor mask_for(const Tensor& mask, const Shape& scores, bool is_grouped) {
  Shape given = scores;
  if (is_grouped) {
    given[given.size() - 4] *= given[given.size() - 3];
    given.erase_at(given.size() - 3);
  }
  return with_shape(broadcast_checked("mask", mask, given), scores);
}

}  // namespace

Tensor scaled_dot_product_attention(const Operand& query, const Operand& key, const Operand& value,
                                    const AttentionOptions& given) {
  const AttentionOptions options = with_variables_read(given);
  return operation("scaled_dot_product_attention", {query, key, value, options}, [&] {
    Tensor q = query.tensor(), k = key.tensor(), v = value.tensor();
    require_floating(q);
    if (k.dtype() != q.dtype() || v.dtype() != q.dtype()) {
      fail<DTypeError>("needs one dtype, but got {}, {} and {}", type_of(q), type_of(k),
                       type_of(v));
    }
    if (q.dim() < 2 || k.dim() < 2 || v.dim() < 2 || q.size(-1) != k.size(-1) ||
        k.size(-2) != v.size(-2)) {
      fail<ShapeError>(
          "needs the shapes [..., queries, n], [..., keys, n] and [..., keys, m], but got {}, {} "
          "and "
          "{}",
          type_of(q), type_of(k), type_of(v));
    }
    const Tensor& attn_mask = options.attn_mask;
    if (attn_mask.defined() && attn_mask.dtype() != bool_ && attn_mask.dtype() != q.dtype() &&
        attn_mask.dtype() != float32) {
      fail<DTypeError>("the mask must be bool or {}, but got {}", q.dtype(), type_of(attn_mask));
    }

    const bool is_grouped = options.enable_gqa && group_heads(q, k, v);
    const Tensors in = with_one_batch({q, k, v});
    TensorType scores{working_dtype(q.dtype()), in[0].shape()};
    scores.shape.back() = k.size(-2);
    const Tensor scale = options.scale ? setting(q, "scale", *options.scale)
                                       : rsqrt(maximum(cast(Operand(q.size(-1)), scores.dtype), 1));
    const Tensor mask = attn_mask.defined() ? mask_for(attn_mask, scores.shape, is_grouped) : scale;
    const Tensor factors = options.dropout_p == 0 ? scale
                                                  : dropout(constant(scores, true),
                                                            options.dropout_p, {.training = true});
    const Tensor mixed =
        call_attention({in[0], in[1], in[2], scale, mask, factors}, options.is_causal);
    return is_grouped ? flatten(mixed, -4, -3) : mixed;
  });
}

}  // namespace gradfuse
