#include <gradfuse/ops/activations.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/reductions.h>

#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/composite.h"

namespace gradfuse {

using namespace detail;

namespace {

template <bool Logarithm>
Tensor normalized(Inputs inputs, Settings axis) {
  const Tensor x = widened(inputs[0]);
  const Tensor shifted = x - amax(detach(x), axis[0], {.keepdim = true});
  const Tensor weights = exp(shifted);
  const Tensor total = sum(weights, axis[0], {.keepdim = true});
  return cast(Logarithm ? shifted - log(total) : weights * (1 / total), inputs[0].dtype());
}

Tensor normalize(const char* name, CompositeBody body, const Operand& x, int64_t dim) {
  return operation(name, {x, dim}, [&] {
    const Tensor value = x.tensor();
    require_floating(value);
    const size_t axis = wrap_axis(dim, value.shape().size());
    if (value.dim() > 0 && is_zero(value.shape()[axis])) return apply(Prim::Alias, {value});
    return composite(name, body, {value}, Axes(axis));
  });
}

}  // namespace

Tensor softmax(const Operand& x, int64_t dim) {
  return normalize("softmax", normalized<false>, x, dim);
}

Tensor log_softmax(const Operand& x, int64_t dim) {
  return normalize("log_softmax", normalized<true>, x, dim);
}

}  // namespace gradfuse
