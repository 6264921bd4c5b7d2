// If F(c, x) = 0 and J is the Jacobian of F in x, then J dx = -(dF/dc) dc. That solution is itself
// the root of a function, J v - r, so it becomes a control of the same kind with the same solvers.
// Each order of derivative therefore takes linear solves, and none goes through an iteration.

#include "autodiff/rules/implicit_rule.h"

#include <gradfuse/ops/elementwise.h>

#include "autodiff/rules/control_rules.h"
#include "runtime/capture/functions.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

constexpr size_t residual_body = 1, solver_body = 2, transposed_solver_body = 3;

/// The constants, and then the root as a value that has its derivatives in them.
Tensors point_of(const Control& root, List operands) {
  return followed_by(operands.first(root.constants), call_control(root, operands));
}

Tensors or_zeros_like(List values, List models) {
  Tensors filled;
  for (size_t i = 0; i < values.size(); ++i)
    filled.push_back(or_zeros(values[i], type_of(models[i])));
  return filled;
}

/// J v, or its transpose times v.
Tensors times_jacobian(const Control& root, List point, List v, bool transposes) {
  const Graph& residual = root.bodies[residual_body];
  Mask unknowns(root.constants);
  unknowns.resize(point.size(), true);
  const Tensors found = transposes ? run_and_pull_back(residual, point, unknowns, v)
                                   : push_forward_graph(residual, node_values(residual, point),
                                                        spread_over(unknowns, v));
  return or_zeros_like(List(found).last(v.size()), v);
}

/// The v for which J v, or its transpose times v, is `side`.
Tensors solve_with_jacobian(const Control& root, List point, List side, bool transposes) {
  const size_t count = side.size();
  std::array solvers = {solver_body, transposed_solver_body};
  if (transposes) std::ranges::reverse(solvers);
  Tensors inputs = followed_by(point, side);
  Tensors values;
  for (const Tensor& input : inputs) values.push_back(detach(input));
  Control linear{.kind = Control::Kind::Implicit, .constants = inputs.size()};
  for (const Tensor& found : evaluate(root.bodies[solvers[0]], values))
    inputs.push_back(detach(found));

  linear.bodies.push_back(passing_on(types_of(inputs), count));
  linear.bodies.push_back(capture_graph(types_of(inputs), [&](List in) {
    Tensors residuals = times_jacobian(root, in.first(point.size()), in.last(count), transposes);
    for (size_t i = 0; i < count; ++i) residuals[i] = residuals[i] - in[point.size() + i];
    return residuals;
  }));
  for (const size_t solver : std::span(solvers).first(root.bodies.size() - solver_body)) {
    linear.bodies.push_back(capture_graph(types_of(followed_by(inputs, side)), [&](List in) {
      return evaluate(root.bodies[solver], followed_by(in.first(point.size()), in.last(count)));
    }));
  }
  return call_control(std::move(linear), inputs);
}

Tensors negated(List values, List models) {
  Tensors found = or_zeros_like(values, models);
  for (Tensor& value : found) value = -value;
  return found;
}

}  // namespace

Graph passing_on(std::span<const TensorType> inputs, size_t unknowns) {
  Graph graph;
  for (const TensorType& type : inputs) graph.add_input(type);
  for (const NodeId input :
       std::vector(graph.inputs().end() - static_cast<ptrdiff_t>(unknowns), graph.inputs().end()))
    graph.outputs.push_back(graph.add(Prim::Alias, {input}));
  return graph;
}

Tensors pull_back_root(const Control& root, List operands, const Mask& active, List seeds) {
  if (root.bodies.size() <= transposed_solver_body) {
    fail<AutodiffError>(
        "reverse mode needs a tangent_solve that is linear or calls the function that it is given, "
        "but got one that does neither. Pass a transpose_solve");
  }
  const Tensors point = point_of(root, operands);
  const Tensors multipliers = solve_with_jacobian(
      root, point, negated(seeds, operands.subspan(root.constants)), /*transposes=*/true);
  Mask constants(active.begin(), active.begin() + static_cast<ptrdiff_t>(root.constants));
  constants.resize(operands.size());
  return run_and_pull_back(root.bodies[residual_body], point, constants, multipliers);
}

Tensors push_forward_root(const Control& root, List operands, List tangents) {
  const Graph& residual = root.bodies[residual_body];
  const Tensors point = point_of(root, operands);
  const Tensors changes =
      push_forward_graph(residual, node_values(residual, point), tangents.first(root.constants));
  return solve_with_jacobian(root, point, negated(changes, operands.subspan(root.constants)),
                             /*transposes=*/false);
}

}  // namespace gradfuse::detail
