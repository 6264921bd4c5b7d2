#pragma once

#include "autodiff/activity.h"

namespace gradfuse::detail {

/// Whether a primitive is linear in all its differentiable operands together.
bool is_linear(Prim prim);
/// Whether it is linear in one operand, while the others stay fixed.
bool is_linear_in(Prim prim, size_t operand);

/// Whether the floating-point outputs of a flattened graph are linear in some of its inputs, with
/// no constant term.
bool is_linear(const Graph& graph, const Mask& inputs);

}  // namespace gradfuse::detail
