#include <gradfuse/control_flow.h>
#include <gradfuse/transforms.h>

#include "solvers/implicit.h"
#include "solvers/krylov.h"

namespace gradfuse::detail {
namespace {

/// The options of `root` or `fixed_point`, with their defaults.
struct Accuracy {
  Accuracy(const solvers::RootOptions& options, DType dtype, int64_t default_steps)
      : rtol(options.rtol.value_or(default_rtol(dtype))),
        atol(options.atol.value_or(100 * finfo(dtype).eps)),
        max_steps(options.max_steps.value_or(default_steps)) {
    check_tolerances(rtol, atol, max_steps);
  }

  Tensor allows(const Tensor& error, const Tensor& x) const {
    const Tensor size = largest_magnitude(x);
    return logical_and(error <= atol + rtol * size, isfinite(size));
  }

  double rtol, atol;
  int64_t max_steps;
};

/// A point of Newton's method.
struct Iterate {
  Tensor x, residual, norm;
  GRADFUSE_FIELDS(x, residual, norm)

  static Iterate at(VectorFunction f, const Tensor& x) {
    const Tensor residual = f(x);
    return {x, residual, linalg::vector_norm(residual)};
  }
};

/// The first of the points `from.x + step`, `from.x + step / 2` and so on that lowers the residual,
/// as Armijo's rule asks. If none does, or `is_last` holds, it is the one that was tried last.
Iterate search_line(VectorFunction f, const Iterate& from, const Tensor& step,
                    const Tensor& is_last) {
  constexpr int64_t most_halvings = 30;
  using Trial = std::pair<Iterate, Tensor>;
  const auto is_poor = [&](const Trial& trial) {
    const Tensor falls = trial.first.norm < (1 - 1e-4 * trial.second) * from.norm;
    return logical_not(logical_or(falls, is_last));
  };
  const auto halved = [&](const Trial& trial) {
    const Tensor share = trial.second / 2;
    return Trial{Iterate::at(f, from.x + share * step), share};
  };
  return while_loop(is_poor, halved, Trial{Iterate::at(f, from.x + step), ones_like(from.norm)},
                    {.max_steps = most_halvings})
      .first;
}

Outcome newton(VectorFunction f, const Tensor& x0, const Accuracy& accuracy) {
  struct State {
    Iterate point;
    Tensor converged, stalled, steps;
    GRADFUSE_FIELDS(point, converged, stalled, steps)
  };
  const auto step = [&](const State& state) {
    const Iterate& from = state.point;
    const Tensor jacobian = jacfwd(f)(from.x);
    const Tensor change = -linalg::solve_ex(jacobian, from.residual).result;
    // An infinite slope gives a step of zero, far from any root.
    const Tensor is_last = logical_and(accuracy.allows(largest_magnitude(change), from.x + change),
                                       all(isfinite(jacobian)));
    const Iterate next = search_line(f, from, change, is_last);
    const Tensor falls = next.norm < from.norm;
    const auto better = [&](const Tensor& a, const Tensor& b) { return where(falls, a, b); };
    return State{tree::map(better, next, from), logical_or(is_last, next.norm == 0),
                 logical_not(falls), state.steps + 1};
  };
  const Iterate first = Iterate::at(f, x0);
  const State last = while_loop(
      [](const State& state) { return logical_not(logical_or(state.converged, state.stalled)); },
      step, State{first, first.norm == 0, zeros({}, {bool_}), zeros({}, {int64})},
      {.max_steps = accuracy.max_steps});
  return {last.point.x, {last.converged, last.steps, detach(last.point.norm)}};
}

Outcome iterate_to_rest(VectorFunction f, const Tensor& x0, const Accuracy& accuracy) {
  struct State {
    Tensor x, change, converged, steps;
    GRADFUSE_FIELDS(x, change, converged, steps)
  };
  const auto step = [&](const State& state) {
    const Tensor x = f(state.x);
    const Tensor change = largest_magnitude(x - state.x);
    // The changes to come add up as a geometric series. Its ratio is taken to be at least 0.9,
    // since a slow part of the error can hide behind a quick one.
    const Tensor ratio = fmax(fmin(change / state.change, 0.9999), 0.9);
    const Tensor is_rounding =
        logical_and(change <= 2 * finfo(x.dtype()).eps * largest_magnitude(x), isfinite(change));
    return State{x, change, logical_or(accuracy.allows(change / (1 - ratio), x), is_rounding),
                 state.steps + 1};
  };
  const auto goes_on = [](const State& state) {
    return logical_and(logical_not(state.converged), isfinite(state.change));
  };
  const State last = while_loop(
      goes_on, step, State{x0, zeros({}, {x0.dtype()}), zeros({}, {bool_}), zeros({}, {int64})},
      {.max_steps = accuracy.max_steps});
  return {last.x, {last.converged, last.steps, detach(last.change)}};
}

}  // namespace

Solved run_root(TreeFunction f, const NamedTree& x0, const solvers::RootOptions& options,
                SolverCall call) {
  const OpScope op("root", call.where);
  const Origin origin = current_origin();
  const Raveling unknowns(x0, "x0");
  const TensorType& type = unknowns.type();
  const Accuracy accuracy(options, type.dtype, 100);
  const PureFunction function("the function of root", {&type, 1}, [&](std::span<const Tensor> in) {
    const NamedTree result = f(unknowns.argument(in[0]));
    const OpScope again(origin);
    const Tensor residual = Raveling(result, "the result").vector();
    if (residual.shape() != type.shape)
      fail<ShapeError>("needs as many equations as its {} unknowns, but got {}", type.shape[0],
                       residual.size(0));
    return Tensors{reshape(residual, type.shape).to(type.dtype)};
  });
  const auto residual = of_vector(function);
  const Outcome outcome = newton(residual, detach(unknowns.vector()), accuracy);
  const Tensor x = call.raises ? if_converged(outcome, accuracy.max_steps, origin) : outcome.x;
  return {unknowns.tree(as_root(residual, x, &solve_densely)), outcome.status};
}

Solved run_fixed_point(TreeFunction f, const NamedTree& x0, const solvers::RootOptions& options,
                       SolverCall call) {
  const OpScope op("fixed_point", call.where);
  const Origin origin = current_origin();
  const Raveling unknowns(x0, "x0");
  const Accuracy accuracy(options, unknowns.type().dtype, 10'000);
  const PureFunction function = unknowns.capture(f, "the function of fixed_point");
  const auto map = of_vector(function);
  const Outcome outcome = iterate_to_rest(map, detach(unknowns.vector()), accuracy);
  const Tensor x = call.raises ? if_converged(outcome, accuracy.max_steps, origin) : outcome.x;

  // Up to this size, a dense Jacobian takes no more products than a cycle or two of GMRES.
  constexpr int64_t most_dense = 64, restart = 30;
  const auto solve = [&](VectorFunction linear, const Tensor& y) {
    if (y.size(0) <= most_dense) return solve_densely(linear, y);
    const KrylovLimits limits{std::max(accuracy.rtol, 100 * finfo(y.dtype()).eps), 0,
                              accuracy.max_steps, restart};
    return derivative_from(iterate_krylov({linear, y, {}, std::identity()}, limits),
                           limits.max_steps, call.raises, origin);
  };
  return {unknowns.tree(as_root([&](const Tensor& v) { return map(v) - v; }, x, solve)),
          outcome.status};
}

}  // namespace gradfuse::detail
