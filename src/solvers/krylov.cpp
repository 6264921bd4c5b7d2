#include "solvers/krylov.h"

#include <gradfuse/control_flow.h>
#include <gradfuse/transforms.h>

#include "solvers/implicit.h"

namespace gradfuse::detail {
namespace {

/// The sum of squares cannot overflow, since the right-hand side has been scaled to a norm of 1.
Tensor length(const Tensor& x) { return sqrt(dot(x, x)); }

Tensor residual_at_start(const LinearSystem& system) {
  return system.x0.defined() ? system.b - system.a(system.x0) : system.b;
}

Tensor first_guess(const LinearSystem& system) {
  return system.x0.defined() ? system.x0 : zeros_like(system.b);
}

Outcome conjugate_gradients(const LinearSystem& system, const Tensor& tolerance,
                            const Dim& max_steps) {
  struct State {
    Tensor x, residual, norm, direction, alignment, steps;
    GRADFUSE_FIELDS(x, residual, norm, direction, alignment, steps)
  };
  const auto step = [&](const State& state) {
    const Tensor z = system.preconditioner(state.residual);
    const Tensor alignment = dot(state.residual, z);
    const Tensor direction = z + alignment / state.alignment * state.direction;
    const Tensor image = system.a(direction);
    const Tensor size = alignment / dot(direction, image);
    const Tensor residual = state.residual - size * image;
    return State{state.x + size * direction,
                 residual,
                 length(residual),
                 direction,
                 alignment,
                 state.steps + 1};
  };
  const Tensor residual = residual_at_start(system);
  const State last =
      while_loop([&](const State& state) { return state.norm > tolerance; }, step,
                 State{first_guess(system), residual, length(residual), zeros_like(residual),
                       ones_like(tolerance), zeros({}, {int64})},
                 {.max_steps = max_steps});
  // Rounding may keep the true residual above the one that the recurrence has.
  return {last.x, {last.norm <= tolerance, last.steps, length(system.b - system.a(last.x))}};
}

/// One cycle of GMRES, with the preconditioner on the right, so that it minimises the true
/// residual.
struct Arnoldi {
  /// Orthonormal rows, and then rows of zeros.
  Tensor basis;
  /// The product of the Givens rotations that have made `triangle` from the Hessenberg matrix.
  Tensor rotations;
  /// Transposed, so that a step writes a row. Its rows to come are those of the identity.
  Tensor triangle;
  Tensor size;
  GRADFUSE_FIELDS(basis, rotations, triangle, size)

  Arnoldi extended(VectorFunction a) const {
    Tensor w = a(basis[size]);
    Tensor column = zeros(basis.size(0), {w.dtype()});
    // Gram-Schmidt twice is as accurate as its modified form, and is made of matrix products.
    for (int pass = 0; pass < 2; ++pass) {
      const Tensor parts = matmul(basis, w);
      w -= matmul(parts, basis);
      column += parts;
    }
    const Tensor next = size + 1;
    const Tensor below = length(w);
    const Tensor rotated = matmul(rotations, column);
    const Tensor diagonal = hypot(rotated[size], below);
    const Tensor cosine = rotated[size] / diagonal;
    const Tensor sine = below / diagonal;
    const Tensor upper = rotations[size];
    const Tensor lower = rotations[next];
    return {index_put(basis, {next}, w / where(below > 0, below, 1)),
            index_put(index_put(rotations, {size}, cosine * upper + sine * lower), {next},
                      cosine * lower - sine * upper),
            index_put(triangle, {size}, index_put(rotated, {size}, diagonal)), next};
  }

  /// The share of the first residual that is left.
  Tensor left() const { return abs(rotations[size][0]); }

  /// The best combination of the basis, for a first residual of norm 1.
  Tensor combination() const {
    const Tensor side = where(arange(basis.size(0)) < size, select(rotations, 1, 0), 0);
    const Tensor weights =
        linalg::solve_triangular(transpose(triangle, 0, 1), unsqueeze(side, 1), {.upper = true});
    return matmul(squeeze(weights, {1}), basis);
  }
};

Outcome restarted_gmres(const LinearSystem& system, const Tensor& tolerance, const Dim& max_steps,
                        int64_t restart) {
  struct State {
    Tensor x, residual, norm, norm_before, steps;
    GRADFUSE_FIELDS(x, residual, norm, norm_before, steps)
  };
  const Dim most = system.b.size(0) < restart ? system.b.size(0) : restart;
  const auto preconditioned = [&](const Tensor& v) { return system.a(system.preconditioner(v)); };
  const auto cycle = [&](const State& state) {
    const Tensor identity = eye(most + 1, {state.x.dtype()});
    const Arnoldi arnoldi = while_loop(
        [&](const Arnoldi& so_far) {
          return logical_and(so_far.left() * state.norm > tolerance,
                             state.steps + so_far.size < max_steps);
        },
        [&](const Arnoldi& so_far) { return so_far.extended(preconditioned); },
        Arnoldi{pad(unsqueeze(state.residual / state.norm, 0), {0, 0, 0, most}), identity, identity,
                zeros({}, {int64})},
        {.max_steps = most});
    const Tensor x = state.x + system.preconditioner(arnoldi.combination() * state.norm);
    const Tensor residual = system.b - system.a(x);
    return State{x, residual, length(residual), state.norm, state.steps + arnoldi.size};
  };
  const auto goes_on = [&](const State& state) {
    return logical_and(logical_and(state.norm > tolerance, state.norm < state.norm_before),
                       state.steps < max_steps);
  };
  const Tensor residual = residual_at_start(system);
  const State last = while_loop(goes_on, cycle,
                                State{first_guess(system), residual, length(residual),
                                      full_like(tolerance, HUGE_VAL), zeros({}, {int64})});
  return {last.x, {last.norm <= tolerance, last.steps, last.norm}};
}

}  // namespace

Dim default_krylov_steps(const Dim& unknowns) { return 10 * unknowns + 100; }

Outcome iterate_krylov(const LinearSystem& system, const KrylovLimits& limits) {
  const Tensor norm = linalg::vector_norm(detach(system.b));
  const Tensor unit = where(norm > 0, norm, 1);
  LinearSystem scaled = system;
  scaled.b = detach(system.b) / unit;
  // With a right-hand side of zero, no other guess could meet a relative tolerance.
  if (system.x0.defined()) scaled.x0 = where(norm > 0, detach(system.x0) / unit, 0);
  const Tensor tolerance = limits.atol / unit + limits.rtol;
  const Outcome found = limits.restart
                            ? restarted_gmres(scaled, tolerance, limits.max_steps, *limits.restart)
                            : conjugate_gradients(scaled, tolerance, limits.max_steps);
  return {detach(found.x) * unit,
          {found.status.converged, found.status.steps, detach(found.status.progress) * unit}};
}

Solved run_krylov(const LinearProblem& problem, SolverCall call) {
  const OpScope op(problem.restart ? "gmres" : "cg", call.where);
  const Origin origin = current_origin();
  const Raveling unknowns(problem.b, "b");
  const KrylovLimits limits{
      problem.rtol.value_or(default_rtol(unknowns.type().dtype)), problem.atol,
      problem.max_steps ? *problem.max_steps : default_krylov_steps(unknowns.type().shape[0]),
      problem.restart};
  check_tolerances(limits.rtol, limits.atol, limits.max_steps);
  if (problem.restart.value_or(1) < 1)
    fail("restart must be positive, but got {}", problem.restart.value_or(1));
  const auto as_it_is = [&](const tree::Flat& x) { return NamedTree{x, problem.b.description}; };
  const PureFunction product = unknowns.capture(problem.a, "the linear function");
  const PureFunction inverse =
      unknowns.capture(problem.preconditioner.value_or(as_it_is), "the preconditioner");
  const auto a = of_vector(product);
  const auto preconditioner = of_vector(inverse);

  const Tensor b = unknowns.vector();
  const Outcome outcome = iterate_krylov(
      {a, b, problem.x0 ? unknowns.vector(*problem.x0, "x0") : Tensor(), preconditioner}, limits);
  // A derivative has a scale of its own, so `atol` does not apply to it.
  const KrylovLimits relative{limits.rtol > 0 ? limits.rtol : default_rtol(b.dtype()), 0,
                              limits.max_steps, limits.restart};
  const auto solve_with = [&](VectorFunction near_inverse) {
    return [&, near_inverse](VectorFunction linear, const Tensor& y) {
      return derivative_from(iterate_krylov({linear, y, {}, near_inverse}, relative),
                             limits.max_steps, call.raises, origin);
    };
  };
  const auto transposed = [&](const Tensor& v) {
    return limits.restart ? vjp(preconditioner, v).second(v) : preconditioner(v);
  };
  const Tensor x = call.raises ? if_converged(outcome, limits.max_steps, origin) : outcome.x;
  return {unknowns.tree(as_root([&](const Tensor& v) { return a(v) - b; }, x,
                                solve_with(preconditioner), solve_with(transposed))),
          outcome.status};
}

}  // namespace gradfuse::detail
