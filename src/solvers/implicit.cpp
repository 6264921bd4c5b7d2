#include "solvers/implicit.h"

#include <gradfuse/numerics/solvers.h>
#include <gradfuse/transforms.h>
#include <gradfuse/vmap.h>

#include "autodiff/named_trees.h"
#include "autodiff/rules/control_rules.h"
#include "autodiff/rules/implicit_rule.h"
#include "autodiff/rules/linearity.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

/// The transpose of a solver that is linear in its last input. Nothing, for any other.
std::optional<Graph> transposed_if_linear(const Graph& solver) {
  Mask side(solver.inputs().size());
  side.back() = true;
  if (!is_linear(solver, side)) return std::nullopt;
  return capture_graph(input_types(solver), [&](List in) {
    return Tensors{
        or_zeros(run_and_pull_back(solver, in, side, in.last(1)).back(), type_of(in.back()))};
  });
}

}  // namespace

Tensor as_root(VectorFunction f, const Tensor& solution, VectorSolver solve,
               std::optional<VectorSolver> transposed_solve) {
  const std::array types = {type_of(solution), type_of(solution)};
  bool calls_jacobian = false;
  const auto capture_solver = [&](VectorSolver solver, bool transposes) {
    Captured captured = capture_function("a linear solver", types, [&](List in) {
      const auto jacobian = [&](const Tensor& v) {
        calls_jacobian = true;
        return transposes ? vjp(f, in[0]).second(v) : jvp(f, in[0], v).second;
      };
      return Tensors{solver(jacobian, in[1])};
    });
    require_pure(captured, "a linear solver");
    return captured;
  };
  std::vector<Captured> captured;
  captured.push_back(capture_function("a residual", std::span(types).first(1),
                                      [&](List in) { return Tensors{f(in[0])}; }));
  captured.push_back(capture_solver(solve, false));
  if (transposed_solve || calls_jacobian)
    captured.push_back(capture_solver(transposed_solve.value_or(solve), true));

  std::vector<const Captured*> functions;
  for (const Captured& each : captured) functions.push_back(&each);
  const ClosureInputs closure(functions);
  const Tensors inputs = followed_by(closure.constants(), std::array{detach(solution)});
  const auto write_key = [&](MemoKey& key) {
    key.add_name("root");
    key.add(int64_t{transposed_solve.has_value()});
  };
  return closure.call(write_key, inputs, [&] {
    Control root{.kind = Control::Kind::Implicit, .constants = closure.constants().size()};
    std::vector<TensorType> given = types_of(inputs);
    root.bodies.push_back(passing_on(given, 1));
    for (size_t i = 0; i < functions.size(); ++i) {
      if (i == 1) given.push_back(types[1]);
      root.bodies.push_back(capture_graph(given, [&](List in) {
        Tensors no_state;
        return closure.run(i, in.subspan(root.constants), in, no_state);
      }));
    }
    // A direct solver may rely on a form that the transpose lacks, such as a triangle.
    if (std::optional<Graph> transposed =
            transposed_solve ? std::nullopt : transposed_if_linear(root.bodies[2])) {
      root.bodies.resize(3);
      root.bodies.push_back(std::move(*transposed));
    }
    return root;
  })[0];
}

Tensor solve_densely(VectorFunction linear, const Tensor& y) {
  const Tensor matrix = vmap(linear, {.out_axes = 1})(eye(y.size(0), {y.dtype()}));
  return linalg::solve_ex(matrix, y).result;
}

tree::Flat run_custom_root(TreeFunction f, const NamedTree& solution,
                           std::optional<LinearSolver> tangent_solve,
                           std::optional<LinearSolver> transpose_solve, Location where) {
  const OpScope op("custom_root", where);
  const Raveling unknowns(solution, "the solution");
  const PureFunction residual = unknowns.capture(f, "the function of custom_root");
  const auto on_vectors = [&,
                           origin = current_origin()](const std::optional<LinearSolver>& solver) {
    return [&, origin](VectorFunction linear, const Tensor& y) {
      if (!solver) return solve_densely(linear, y);
      const auto of_tree = [&](const tree::Flat& x) {
        const Tensor product = linear(unknowns.vector({x, solution.description}, "argument"));
        return NamedTree{unknowns.argument(product), solution.description};
      };
      const NamedTree found = (*solver)(of_tree, unknowns.argument(y));
      const OpScope again(origin);
      return unknowns.vector(found, "linear solver's result");
    };
  };
  const auto transposed = on_vectors(transpose_solve);
  return unknowns.tree(
      as_root(of_vector(residual), unknowns.vector(), on_vectors(tangent_solve),
              transpose_solve ? std::optional<VectorSolver>(transposed) : std::nullopt));
}

}  // namespace gradfuse::detail
