#include "autodiff/rules/tangents.h"

#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/shape.h>

#include "autodiff/rules/linearity.h"
#include "autodiff/rules/rules.h"
#include "autodiff/sweep.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {

// NOLINTBEGIN(performance-unnecessary-value-param): all have the type of a `TangentRule`.

Tensor by_gradient_rule(Prim prim, RuleInput in, const TensorType& type, size_t) {
  return prim == Prim::Cast ? cast_dropping_imag(in.g, type.dtype)
                            : find_rule(prim, in.position)->gradient(in);
}

Tensor by_linearity(Prim prim, RuleInput in, const TensorType&, size_t) {
  in.operands[in.position] = in.g;
  return apply(prim, in.operands, in.attributes);
}

/// The gradient rule, given ones, yields the weight of each element in the result. The tangent is
/// the sum of the elements' tangents with those weights.
Tensor tangent_of_reduction(Prim prim, RuleInput in, const TensorType& type, size_t) {
  const Tensor tangent = std::exchange(in.g, constant(type, true));
  const Tensor weights = find_rule(prim, 0)->gradient(in);
  return apply(Prim::Sum,
               {prim == Prim::Prod ? tangent * weights : where(weights == 0, 0, tangent * weights)},
               in.attributes);
}

Tensor tangent_of_recurrence(Prim, RuleInput in, const TensorType& type, size_t) {
  const size_t axis = in.attributes.axis();
  const Tensor factors = where(positions_along(type.shape, axis) == 0, 0, in.operands[0]);
  return apply(Prim::Recurrence,
               {factors, in.position == 0 ? in.g * shifted(in.result, axis, true) : in.g},
               in.attributes);
}

Tensor tangent_of_cholesky(Prim, RuleInput in, const TensorType& type, size_t) {
  const Tensor numbers = diagonal_numbers(type.shape);
  const Tensor half = apply(Prim::SolveLower, {in.result, (in.g + transposed(in.g)) * 0.5});
  const Tensor inner = apply(Prim::SolveLower, {in.result, transposed(half)});
  return apply(Prim::Contract,
               {in.result, where(numbers < 0, inner, where(numbers == 0, inner * 0.5, 0))});
}

Tensor tangent_of_solve(Prim prim, RuleInput in, const TensorType&, size_t) {
  const auto solve = [&](const Tensor& b) {
    in.operands[1] = b;
    return apply(prim, in.operands, in.attributes);
  };
  if (in.position == 1) return solve(in.g);
  const Tensor read =
      prim == Prim::SolveLower ? where(diagonal_numbers(in.g.shape()) <= 0, in.g, 0) : in.g;
  return -solve(apply(Prim::Contract, {read, in.result}));
}

/// The tangent of log|det A| is the matrix trace of A⁻¹ dA. The sign has no tangent.
Tensor tangent_of_log_det(Prim, RuleInput in, const TensorType&, size_t result) {
  if (result == 0) return {};
  const Tensor quotient = apply(Prim::Solve, {in.operands[0], in.g, in.operands[1], in.operands[2]},
                                attr::Solve{.raises = false});
  return apply(Prim::Sum, {where(diagonal_numbers(in.g.shape()) == 0, quotient, 0)},
               attr::Reduce{{in.g.dim() - 2, in.g.dim() - 1}});
}

// NOLINTEND(performance-unnecessary-value-param)

Tensors tangents_of_several(const Node& node, std::span<const Tensor> operands,
                            std::span<const Tensor> results, std::span<const Tensor> tangents) {
  RuleInput in{{}, {operands.begin(), operands.end()}, {}, {}, node.attributes(), 0, {}, results};
  Tensors totals;
  totals.resize(results.size());
  for (; in.position < operands.size(); ++in.position) {
    if (!tangents[in.position].defined() || !find_rule(node.prim, in.position)) continue;
    in.g = tangents[in.position];
    in.type = type_of(operands[in.position]);
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor term = rules_of(node.prim).tangent(node.prim, in, type_of(results[i]), i);
      if (term.defined()) accumulate(totals[i], term);
    }
  }
  return totals;
}

Tensor tangent_of(const Graph& graph, NodeId id, const std::vector<Tensor>& values,
                  std::span<const Tensor> tangents) {
  const Node& node = graph[id];
  if (!is_inexact(node.type().dtype)) return {};
  if (node.prim == Prim::ScatterAdd && !tangents[2].defined()) return tangents[0];
  RuleInput in{{}, {}, values[id], {}, node.attributes()};
  for (const NodeId operand : node.operands) in.operands.push_back(values[operand]);

  const TangentRule term = rules_of(node.prim).tangent;
  if (!term) {
    for (size_t i = 0; i < tangents.size(); ++i) {
      if (find_rule(node.prim, i))
        in.operands[i] = or_zeros(tangents[i], graph[node.operands[i]].type());
    }
    return apply(node.prim, in.operands, in.attributes);
  }
  Tensor total;
  for (in.position = 0; in.position < tangents.size(); ++in.position) {
    if (!tangents[in.position].defined() || !find_rule(node.prim, in.position)) continue;
    in.g = tangents[in.position];
    in.type = graph[node.operands[in.position]].type();
    accumulate(total, term(node.prim, in, node.type(), 0));
  }
  return total;
}

}  // namespace gradfuse::detail
