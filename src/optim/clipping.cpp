#include <gradfuse/elementwise.h>
#include <gradfuse/factories.h>
#include <gradfuse/optim.h>
#include <gradfuse/reductions.h>

#include "optim/common.h"

namespace gradfuse::detail {

Tensor total_norm(const tree::Flat& gradients) {
  Tensor total = zeros({}, {float64});
  for (const tree::Leaf& leaf : gradients.leaves) {
    const Tensor value = leaf.value();
    total = total + sum(square(value.to(promote_types(value.dtype(), float32)))).to(float64);
  }
  return sqrt(total);
}

tree::Flat clipped(tree::Flat gradients, double max_norm) {
  optim::common::checked_setting("clip_grad_norm", "max_norm", max_norm);
  const Tensor factor = minimum(max_norm / (total_norm(gradients) + 1e-6), 1);
  for (tree::Leaf& leaf : gradients.leaves) {
    const Tensor value = leaf.value();
    // A module's gradient has zeros for its counters.
    if (!is_floating_point(value.dtype())) continue;
    const DType wide = promote_types(value.dtype(), float32);
    leaf = (value.to(wide) * factor.to(wide)).to(value.dtype());
  }
  return gradients;
}

}  // namespace gradfuse::detail
