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
    /// The magnitudes of the last step.
    Tensor moved;
    Tensor converged, stalled, steps;
    GRADFUSE_FIELDS(point, moved, converged, stalled, steps)
  };
  const auto step = [&](const State& state) {
    const Iterate& from = state.point;
    const Tensor jacobian = jacfwd(f)(from.x);
    const Tensor change = -linalg::solve_ex(jacobian, from.residual).result;
    const Tensor moved = abs(change), size = abs(from.x);
    // An infinite slope gives a step of zero, far from any root.
    const Tensor is_sound = all(isfinite(jacobian)) & all(isfinite(size));
    // Steps are also small near a pole, but there they grow.
    const Tensor has_settled =
        (moved <= accuracy.atol + accuracy.rtol * size) & (moved <= 0.9 * state.moved);
    const Tensor is_last = is_sound & all(has_settled | (moved <= finfo(size.dtype()).eps * size));
    const Iterate next = search_line(f, from, change, is_last);
    const Tensor falls = next.norm < from.norm;
    // The roundings of the largest element can keep a small one from settling.
    const Tensor is_rounding = is_sound & ~falls & accuracy.allows(amax(moved), from.x);
    const auto better = [&](const Tensor& a, const Tensor& b) { return where(falls, a, b); };
    return State{tree::map(better, next, from), moved, is_last | is_rounding | (next.norm == 0),
                 ~falls, state.steps + 1};
  };
  const Iterate first = Iterate::at(f, x0);
  const State last = while_loop(
      [](const State& state) { return ~(state.converged | state.stalled); }, step,
      State{first, zeros_like(x0), first.norm == 0, zeros({}, {bool_}), zeros({}, {int64})},
      {.max_steps = accuracy.max_steps});
  return {last.point.x, {last.converged, last.steps, detach(last.point.norm)}};
}

Outcome iterate_to_rest(VectorFunction f, const Tensor& x0, const Accuracy& accuracy) {
  struct State {
    Tensor x, change, first_change, least_change, step_of_least, converged, steps;
    GRADFUSE_FIELDS(x, change, first_change, least_change, step_of_least, converged, steps)
  };
  const auto step = [&](const State& state) {
    const Tensor x = f(state.x);
    const Tensor change = largest_magnitude(x - state.x);
    const Tensor first = where(state.steps == 0, change, state.first_change);
    // The changes to come add up as a geometric series. Its last ratio may be spoilt by rounding,
    // so the mean one counts too. And it is at least 0.9, since a slow part can hide behind a quick
    // one.
    const Tensor mean_ratio = exp(log(change / first) / state.steps.to(x.dtype()));
    const Tensor ratio = fmax(fmin(fmax(change / state.change, mean_ratio), 0.99999), 0.9);
    const Tensor is_least = (state.steps == 0) | (change < state.least_change);
    const Tensor step_of_least = where(is_least, state.steps, state.step_of_least);
    const Tensor is_rounding = (change <= 16 * finfo(x.dtype()).eps * largest_magnitude(x)) &
                               isfinite(change) & (3 * state.steps > 4 * step_of_least);
    return State{x,
                 change,
                 first,
                 where(is_least, change, state.least_change),
                 step_of_least,
                 accuracy.allows(change / (1 - ratio), x) | is_rounding,
                 state.steps + 1};
  };
  const Tensor zero = zeros({}, {x0.dtype()}), no_steps = zeros({}, {int64});
  const State last =
      while_loop([](const State& state) { return ~state.converged & isfinite(state.change); }, step,
                 State{x0, zero, zero, zero, no_steps, zeros({}, {bool_}), no_steps},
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
  const auto solve = [](VectorFunction linear, const Tensor& y) {
    return solve_densely(linear, y);
  };
  return {unknowns.tree(as_root(residual, x, solve)), outcome.status};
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
