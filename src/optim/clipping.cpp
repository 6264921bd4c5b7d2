#include <gradfuse/ops/assembly.h>
#include <gradfuse/ops/complex.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/linalg.h>
#include <gradfuse/training/optim.h>

#include <algorithm>
#include <cfloat>

#include "optim/common.h"

namespace gradfuse::detail {

Tensor total_norm(const tree::Flat& gradients) {
  std::vector<Tensor> norms = {zeros({}, {float64})};
  for (const tree::Leaf& leaf : gradients.leaves) {
    const Tensor value =
        is_complex(leaf.value().dtype()) ? view_as_real(leaf.value()) : leaf.value();
    norms.push_back(linalg::vector_norm(
        is_floating_point(value.dtype()) ? value : value.to(float64), {}, {.dtype = float64}));
  }
  return linalg::vector_norm(stack(norms));
}

tree::Flat clipped(tree::Flat gradients, double max_norm) {
  optim::common::checked_setting("clip_grad_norm", "max_norm", max_norm);
  const Tensor norm = total_norm(gradients) + 1e-6;
  const Tensor factor = minimum(max_norm / norm, 1);
  // A gradient's dtype may not hold the factor, but it holds these two parts of it.
  constexpr double least = 0x1p-100;
  const Tensor first = maximum(factor, least);
  const Tensor second = where(factor < least, std::min(max_norm / least, DBL_MAX) / norm, 1);
  for (tree::Leaf& leaf : gradients.leaves) {
    const Tensor value = leaf.value();
    // A module's gradient has zeros for its counters.
    if (!is_inexact(value.dtype())) continue;
    const DType wide = promote_types(value.dtype(), float32);
    leaf = (value.to(wide) * first.to(to_real(wide)) * second.to(to_real(wide))).to(value.dtype());
  }
  return gradients;
}

}  // namespace gradfuse::detail
