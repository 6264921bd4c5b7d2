#include <gradfuse/activations.h>
#include <gradfuse/assembly.h>
#include <gradfuse/attention.h>
#include <gradfuse/elementwise.h>
#include <gradfuse/reductions.h>
#include <gradfuse/shape.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/operands.h"
#include "ops/operation.h"
#include "ops/primitives.h"
#include "runtime/apply.h"
#include "runtime/composite.h"
#include "runtime/trace.h"
#include "runtime/values.h"

namespace gradfuse {

using namespace detail;

namespace {

/// With this many keys, the backward pass computes the weights again, so that they are never kept.
constexpr int64_t least_recomputed_keys = 512;
/// More would skip more of the masked scores, but each has code of its own.
constexpr int64_t causal_blocks = 4;

/// The inputs are the queries, the keys, the values, the scale, a mask, the factors of dropout, and
/// the position of the first query. The mask and the factors are 0-d if there are none. Scaling and
/// normalising are done where there are fewer elements than there are scores.
Tensor attend(Inputs in, bool causal) {
  const Tensor& mask = in[4];
  Tensor scores = apply(Prim::Contract, {widened(in[0]) * in[3], transposed(widened(in[1]))});
  const Shape shape = scores.shape();
  const size_t keys = shape.size() - 1;
  if (mask.dim() > 0)
    scores = mask.dtype() == bool_ ? where(mask, scores, -HUGE_VAL) : scores + widened(mask);
  if (causal) {
    const Tensor queries = along_axis(positions_along(shape[keys - 1], 0) + in[6], shape, keys - 1);
    scores = where(positions_along(shape, keys) <= queries, scores, -HUGE_VAL);
  }
  const Tensor largest =
      keep_axes(apply(Prim::Max, {detach(scores)}, {.axes = keys}), shape, keys, true);
  const Tensor weights = exp(scores - where(largest == -HUGE_VAL, 0, largest));
  const Tensor total = sum(weights, Axes(keys), {.keepdim = true});
  const Tensor mixed =
      apply(Prim::Contract, {in[5].dim() > 0 ? weights * in[5] : weights, widened(in[2])});
  return cast(mixed * (1 / where(total == 0, 1, total)), in[0].dtype());
}

/// The settings say whether it is causal, and whether it is a checkpoint.
Tensor attention(Inputs in, Settings settings) {
  const auto body = [&](Inputs own) { return Tensors{attend(own, settings[0] != 0)}; };
  if (settings[1] == 0) return body(in)[0];
  return call_control({Control::Kind::Checkpoint, {trace(types_of(in), body)}}, in)[0];
}

/// Long causal attention takes its queries in a few blocks, each with only the keys that it may
/// see.
Tensor attend_by_blocks(const Tensors& in, bool causal) {
  const size_t rows = in[0].shape().size() - 2;
  const Dim queries = in[0].shape()[rows];
  const Dim keys = in[1].shape()[rows];
  const bool is_long = hint(keys) >= least_recomputed_keys;
  const auto block = [&](const Tensors& own, int64_t first) {
    return composite("attention", attention,
                     {own[0], own[1], own[2], own[3], own[4], own[5], constant({int64}, first)},
                     Axes{causal ? 1 : 0, is_long ? 1 : 0});
  };
  if (!causal || !is_long || keys.is_symbolic() || queries.is_symbolic() ||
      hint(queries) < least_recomputed_keys)
    return block(in, 0);

  Tensors results;
  const int64_t step = hint(round_up(divide_up(queries, causal_blocks), 16));
  for (int64_t first = 0; first < hint(queries); first += step) {
    const int64_t count = std::min(step, hint(queries) - first);
    const int64_t seen = std::min(first + count, hint(keys));
    Tensors own = in;
    own[0] = sliced(in[0], rows, first, count);
    for (Tensor& x : std::span(own).subspan(1, 2)) x = sliced(x, rows, 0, seen);
    for (Tensor& x : std::span(own).subspan(4)) {
      if (x.dim() > 0) x = sliced(sliced(x, rows, first, count), rows + 1, 0, seen);
    }
    results.push_back(block(own, first));
  }
  return joined(results, rows);
}

/// The three with the same leading axes.
Tensors with_one_batch(Tensors all) {
  std::optional<Shape> batch = Shape();
  for (const Tensor& x : all) {
    if (batch) batch = broadcast_shapes(*batch, Shape(x.shape().begin(), x.shape().end() - 2));
  }
  if (!batch) {
    fail<ShapeError>("the leading axes must broadcast, but got {}, {} and {}", type_of(all[0]),
                     type_of(all[1]), type_of(all[2]));
  }
  // Symbols that are equal only by a guard have to become the same one.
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

/// `x` with each head repeated for its group of the query's heads.
Tensor for_each_head(const Tensor& x, const Tensor& query) {
  if (x.dim() < 3 || query.dim() < 3 || is_zero(x.size(-3)) || query.size(-3) % x.size(-3) != 0) {
    fail<ShapeError>("enable_gqa needs heads that divide those of {}, but got {}", type_of(query),
                     type_of(x));
  }
  return repeat_interleave(x, query.size(-3) / x.size(-3), -3);
}

}  // namespace

Tensor scaled_dot_product_attention(const Operand& query, const Operand& key, const Operand& value,
                                    const AttentionOptions& given) {
  const AttentionOptions options = with_variables_read(given);
  return operation("scaled_dot_product_attention", {query, key, value, options}, [&] {
    const Tensor q = query.tensor();
    const Tensor k = options.enable_gqa ? for_each_head(key.tensor(), q) : key.tensor();
    const Tensor v = options.enable_gqa ? for_each_head(value.tensor(), q) : value.tensor();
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

    const Tensors in = with_one_batch({q, k, v});
    TensorType scores{working_dtype(q.dtype()), in[0].shape()};
    scores.shape.back() = k.size(-2);
    const Tensor scale = options.scale ? setting(q, "scale", *options.scale)
                                       : rsqrt(maximum(cast(Operand(q.size(-1)), scores.dtype), 1));
    const Tensor mask =
        attn_mask.defined() ? broadcast_checked("mask", attn_mask, scores.shape) : scale;
    const Tensor factors = options.dropout_p == 0 ? scale
                                                  : dropout(constant(scores, true),
                                                            options.dropout_p, {.training = true});
    return attend_by_blocks({in[0], in[1], in[2], scale, mask, factors}, options.is_causal);
  });
}

}  // namespace gradfuse
