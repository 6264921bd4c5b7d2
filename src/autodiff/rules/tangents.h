#pragma once

#include "autodiff/rules/rules.h"
#include "core/tensor_state.h"
#include "ir/graph.h"

namespace gradfuse::detail {

/// One step of forward mode: the tangent of a primitive's node, from those of its operands. An
/// undefined one is zero. `values` holds what the reverse rules need.
Tensor tangent_of(const Graph& graph, NodeId id, const std::vector<Tensor>& values,
                  std::span<const Tensor> tangents);

/// The same for a primitive with several results, whose values are at hand.
Tensors tangents_of_several(const Node& node, std::span<const Tensor> operands,
                            std::span<const Tensor> results, std::span<const Tensor> tangents);

// The `TangentRule`s of the table.

/// For an elementwise primitive, whose gradient rule multiplies by the slope and so serves for
/// tangents too.
Tensor by_gradient_rule(Prim prim, RuleInput in, const TensorType& type, size_t result);
/// The primitive itself, with the tangent in place of its operand.
Tensor by_linearity(Prim prim, RuleInput in, const TensorType& type, size_t result);
Tensor tangent_of_reduction(Prim prim, RuleInput in, const TensorType& type, size_t result);
Tensor tangent_of_recurrence(Prim prim, RuleInput in, const TensorType& type, size_t result);
Tensor tangent_of_cholesky(Prim prim, RuleInput in, const TensorType& type, size_t result);
Tensor tangent_of_solve(Prim prim, RuleInput in, const TensorType& type, size_t result);
Tensor tangent_of_log_det(Prim prim, RuleInput in, const TensorType& type, size_t result);

}  // namespace gradfuse::detail
