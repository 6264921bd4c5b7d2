#include <gradfuse/activations.h>
#include <gradfuse/assembly.h>
#include <gradfuse/attention.h>
#include <gradfuse/elementwise.h>
#include <gradfuse/linear.h>
#include <gradfuse/reductions.h>

#include <cmath>

#include "ops/operands.h"
#include "ops/operation.h"
#include "ops/primitives.h"
#include "runtime/apply.h"
#include "runtime/composite.h"
#include "runtime/values.h"

namespace gradfuse {

using namespace detail;

namespace {

/// The inputs are the scores, their scale, and a mask that is 0-d if there is none. The setting
/// says whether attention is causal.
Tensor attention_weights(Inputs in, Settings causal) {
  const Axes keys = in[0].dim() - 1;
  const Tensor& mask = in[2];
  Tensor scores = in[0] * in[1];
  if (mask.dim() > 0)
    scores = mask.dtype() == bool_ ? where(mask, scores, -HUGE_VAL) : scores + widened(mask);
  if (causal[0] != 0) {
    const Shape& shape = scores.shape();
    scores =
        where(positions_along(shape, shape.size() - 1) <= positions_along(shape, shape.size() - 2),
              scores, -HUGE_VAL);
  }
  const Tensor largest =
      keep_axes(apply(Prim::Max, {detach(scores)}, {.axes = keys}), scores.shape(), keys, true);
  const Tensor weights = exp(scores - where(largest == -HUGE_VAL, 0, largest));
  const Tensor total = sum(weights, keys, {.keepdim = true});
  return weights / where(total == 0, 1, total);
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
                                    const AttentionOptions& options) {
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
    const Tensor& given = options.attn_mask;
    if (given.defined() && given.dtype() != bool_ && given.dtype() != q.dtype() &&
        given.dtype() != float32) {
      fail<DTypeError>("the mask must be bool or {}, but got {}", q.dtype(), type_of(given));
    }

    const Tensor scores = matmul(widened(q), transposed(widened(k)));
    const Tensor scale = options.scale
                             ? setting(q, *options.scale)
                             : rsqrt(maximum(cast(Operand(q.size(-1)), scores.dtype()), 1));
    const Tensor mask = given.defined() ? broadcast_checked("mask", given, scores.shape()) : scale;
    const Tensor weights = composite("attention", attention_weights, {scores, scale, mask},
                                     Axes(options.is_causal ? 1 : 0));
    return cast(matmul(dropout(weights, options.dropout_p, {.training = true}), widened(v)),
                q.dtype());
  });
}

}  // namespace gradfuse
