#include "autodiff/tangents.h"

#include <gradfuse/elementwise.h>
#include <gradfuse/shape.h>

#include "autodiff/linearity.h"
#include "autodiff/rules.h"
#include "autodiff/sweep.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/apply.h"
#include "runtime/values.h"

namespace gradfuse::detail {
namespace {

Tensor of_factorization(Prim prim, const RuleInput& in) {
  const Tensor& t = in.g;
  const Tensor numbers = diagonal_numbers(t.shape());
  const auto solve = [&](const Tensor& b) {
    return apply(Prim::Solve, {in.operands[0], b},
                 {.axes = prim == Prim::Solve ? in.attributes.axes : Axes(0)});
  };
  switch (prim) {
    case Prim::Solve: return -solve(apply(Prim::Contract, {t, in.result}));
    case Prim::SolveLower:
      return -apply(
          Prim::SolveLower,
          {in.operands[0], apply(Prim::Contract, {where(numbers <= 0, t, 0), in.result})});
    case Prim::Cholesky: {
      const Tensor half = apply(Prim::SolveLower, {in.result, (t + transposed(t)) * 0.5});
      const Tensor inner = apply(Prim::SolveLower, {in.result, transposed(half)});
      return apply(Prim::Contract,
                   {in.result, where(numbers < 0, inner, where(numbers == 0, inner * 0.5, 0))});
    }
    default: {
      const Tensor trace = apply(Prim::Sum, {where(numbers == 0, solve(t), 0)},
                                 {.axes = {t.dim() - 2, t.dim() - 1}});
      return padded(unsqueeze(trace, -1), t.shape().size() - 2, 1, 0);
    }
  }
}

/// What the tangent `in.g` of one operand adds.
Tensor term(const Node& node, RuleInput in) {
  const Rule& rule = *find_rule(node.prim, in.position);
  const PrimKind kind = info(node.prim).kind;
  // An elementwise rule is its own transpose.
  if (kind == PrimKind::Elementwise || kind == PrimKind::Identity) return rule.gradient(in);
  if (kind == PrimKind::Reduction) {
    const Tensor tangent = std::exchange(in.g, constant(node.type(), true));
    const Tensor weights = rule.gradient(in);
    return apply(
        Prim::Sum,
        {node.prim == Prim::Prod ? tangent * weights : where(weights == 0, 0, tangent * weights)},
        {.axes = in.attributes.axes});
  }
  if (node.prim == Prim::Recurrence) {
    const size_t axis = in.attributes.axis();
    const Tensor factors = where(positions_along(node.type().shape, axis) == 0, 0, in.operands[0]);
    return apply(Prim::Recurrence,
                 {factors, in.position == 0 ? in.g * shifted(in.result, axis, true) : in.g},
                 in.attributes);
  }
  if (!is_linear_in(node.prim, in.position)) return of_factorization(node.prim, in);
  in.operands[in.position] = in.g;
  return apply(node.prim, in.operands, in.attributes);
}

}  // namespace

Tensor tangent_of(const Graph& graph, NodeId id, const std::vector<Tensor>& values,
                  std::span<const Tensor> tangents) {
  const Node& node = graph[id];
  if (!is_floating_point(node.type().dtype)) return {};
  if (node.prim == Prim::Cast) return cast(tangents[0], node.type().dtype);
  if (node.prim == Prim::ScatterAdd && !tangents[2].defined()) return tangents[0];
  RuleInput in{{}, {}, values[id], {}, node.attributes()};
  for (const NodeId operand : node.operands) in.operands.push_back(values[operand]);

  const PrimKind kind = info(node.prim).kind;
  if (is_linear(node.prim) && kind != PrimKind::Elementwise && kind != PrimKind::Identity) {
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
    accumulate(total, term(node, in));
  }
  return total;
}

}  // namespace gradfuse::detail
