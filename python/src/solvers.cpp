#include "bindings.h"
#include "trees.h"

namespace gradfuse::python {
namespace {

using Tolerance = std::optional<double>;
using Steps = std::optional<int64_t>;
using MaybeCallable = const std::optional<nb::callable>&;

/// The solution, and then the members of its status.
nb::tuple read_solved(const detail::Solved& solved) {
  const auto& [converged, steps, progress] = solved.status;
  return nb::make_tuple(read_tree(solved.value), converged, steps, progress);
}

nb::tuple call_odeint(const nb::callable& f, const AnyObject& y0, const AnyOperand& times,
                      Tolerance rtol, Tolerance atol, bool stiff, int64_t max_steps,
                      std::optional<double> longest_step, bool control_derivatives, bool raises) {
  const detail::NamedTree named = name_tree(y0);
  const auto slope = [&](const Tensor& t, const tree::Flat& y) {
    const nb::gil_scoped_acquire locked;
    return name_tree(f(t, read_tree(y)));
  };
  return read_solved(released([&] {
    return detail::run_odeint(slope, named, Operand(times).tensor(),
                              {rtol, atol, stiff, max_steps, longest_step, control_derivatives},
                              {raises, nowhere});
  }));
}

template <auto Run>
nb::tuple call_root(const nb::callable& f, const AnyObject& x0, Tolerance rtol, Tolerance atol,
                    Steps max_steps, bool raises) {
  const detail::NamedTree named = name_tree(x0);
  return read_solved(released(
      [&] { return Run(on_trees(f), named, {rtol, atol, max_steps}, {raises, nowhere}); }));
}

nb::tuple call_krylov(const nb::callable& a, const AnyObject& b, const AnyObject& x0,
                      MaybeCallable preconditioner, Tolerance rtol, double atol, Steps max_steps,
                      Steps restart, bool raises) {
  const auto product = on_trees(a);
  const auto inverse = on_trees(preconditioner ? *preconditioner : a);
  detail::LinearProblem problem{product, name_tree(b), {}, {}, rtol, atol, max_steps, restart};
  if (!x0.is_none()) problem.x0 = name_tree(x0);
  if (preconditioner) problem.preconditioner = inverse;
  return read_solved(released([&] { return run_krylov(problem, {raises, nowhere}); }));
}

/// A user's `solve(g, y)`. It could keep `g`, which raises once the solve is over.
auto linear_solver(MaybeCallable solve) {
  return [&solve](detail::TreeFunction linear, const tree::Flat& y) {
    const nb::gil_scoped_acquire locked;
    const auto held = std::make_shared<const detail::TreeFunction>(linear);
    const nb::object g = nb::cpp_function([weak = std::weak_ptr(held)](const AnyObject& x) {
      const auto function = weak.lock();
      if (!function) detail::fail("custom_root: the linear function was called after its solve");
      const tree::Flat flat = name_tree(x).flat;
      return read_tree(released([&] { return (*function)(flat).flat; }));
    });
    return name_tree(solve.value()(g, read_tree(y)));
  };
}

AnyObject call_custom_root(const nb::callable& f, const AnyObject& solution,
                           MaybeCallable tangent_solve, MaybeCallable transpose_solve) {
  using Solver = std::optional<detail::LinearSolver>;
  const detail::NamedTree named = name_tree(solution);
  const auto tangent = linear_solver(tangent_solve);
  const auto transposed = linear_solver(transpose_solve);
  return read_tree(released([&] {
    return run_custom_root(on_trees(f), named, tangent_solve ? Solver(tangent) : Solver(),
                           transpose_solve ? Solver(transposed) : Solver(), nowhere);
  }));
}

}  // namespace

void bind_solvers(nb::module_& module) {
  module.def("_odeint", &call_odeint, "f"_a, "y0"_a.none(), "times"_a, "rtol"_a.none(),
             "atol"_a.none(), "stiff"_a, "max_steps"_a, "longest_step"_a.none(),
             "control_derivatives"_a, "raises"_a);
  for (const auto& [name, call] :
       {std::pair("_root", &call_root<detail::run_root>),
        std::pair("_fixed_point", &call_root<detail::run_fixed_point>)}) {
    module.def(name, call, "f"_a, "x0"_a.none(), "rtol"_a.none(), "atol"_a.none(),
               "max_steps"_a.none(), "raises"_a);
  }
  module.def("_krylov", &call_krylov, "a"_a, "b"_a.none(), "x0"_a.none(), "preconditioner"_a.none(),
             "rtol"_a.none(), "atol"_a, "max_steps"_a.none(), "restart"_a.none(), "raises"_a);
  module.def("_custom_root", &call_custom_root, "f"_a, "solution"_a.none(),
             "tangent_solve"_a.none(), "transpose_solve"_a.none());
}

}  // namespace gradfuse::python
