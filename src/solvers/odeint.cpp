#include "autodiff/raveling.h"
#include "ir/passes.h"
#include "ops/primitives.h"
#include "solvers/integrator.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

constexpr const char* function_name = "the function of odeint";

/// The times, through a check that they are in order. They are `float64`, since a step across a
/// jump of the function may have to be far shorter than a rounding of `float32`.
Tensor checked_times(const Tensor& given) {
  if (given.dim() != 1 || given.size(0) < 1 || is_complex(given.dtype()))
    fail<ShapeError>("times must be a real vector that is not empty, but got {}", type_of(given));
  const Tensor times = given.to(float64);
  const Tensor gaps = diff(times);
  const Tensor in_order = logical_or(all(gaps >= 0), all(gaps <= 0));
  return if_in_range(times, logical_and(in_order, all(isfinite(times))), Range::Times);
}

Tensor if_at_last_time(const Outcome& outcome, const Dim& max_steps, const Origin& origin) {
  return if_converged(outcome, max_steps, Shortfall::Reason::OutOfTimeSteps,
                      Shortfall::Reason::StepTooSmall, origin);
}

Tensors tensors_of(const Outcome& outcome) {
  return {outcome.x, outcome.status.converged, outcome.status.steps, outcome.status.progress};
}

/// The number 1, whose derivatives of all orders in each element of the inputs are 1 too.
Tensor one_with_every_derivative(List inputs, DType dtype) {
  const Tensor zero = zeros({}, {dtype});
  Tensor total = zero;
  for (const Tensor& input : inputs) {
    if (is_inexact(input.dtype()))
      total = total + sum(is_complex(input.dtype()) ? view_as_real(input) : input).to(dtype);
  }
  return exp(with_slope_of(zero, total));
}

/// A call of `odeint` that holds no tensors, so that it can be captured again at any time. Its
/// inputs are those of the function's graph, with all the times in place of one.
struct OdeCall {
  Graph function;
  solvers::OdeOptions options;
  bool raises;
  Origin origin;

  Integrated solve(List inputs, size_t order) const {
    const std::vector<TensorType> types = input_types(function);
    const PureFunction bound(function_name, std::span(types).first(2), [&](List in) {
      return evaluate(function, followed_by(in, inputs.subspan(2)));
    });
    return integrate(bound, inputs[0], inputs[1], options, order);
  }

  /// This may fail where the call itself did not. Only its derivatives are used, so they have to
  /// carry the failure.
  Outcome solve_for_derivatives(List inputs, size_t order) const {
    const OpScope op(origin);
    Outcome outcome = solve(inputs, order).outcome;
    Tensor& ys = outcome.x;
    const Tensor one = ones({}, {ys.dtype()});
    if (raises) {
      const Origin of_derivative{origin.operation, origin.where, /*backward=*/true};
      ys = ys * if_at_last_time({one, outcome.status}, options.max_steps, of_derivative);
    } else {
      const Tensor falls_short = isnan(ys) & ~isnan(solve(inputs, 1).outcome.x);
      ys = ys + where(falls_short, NAN, 0 * one) * one_with_every_derivative(inputs, ys.dtype());
    }
    return outcome;
  }
};

/// Solves inside a checkpoint, whose steps serve a first derivative. The rule for a higher one has
/// it captured again.
Outcome solve_refinably(const OdeCall& call, List inputs) {
  bool prefers_tangents = false;
  const auto solve = [&](List in) {
    const Integrated found = call.solve(in, 1);
    // A GPU's thread has no registers to spare for tangents.
    prefers_tangents = found.suits_tangents && !inputs[1].device().is_cuda();
    return tensors_of(found.outcome);
  };
  const Captured captured = capture_function("odeint", types_of(inputs), solve, Runs::Once);
  const auto write_key = [&](MemoKey& key) {
    key.add_name("odeint");
    key.add(int64_t{prefers_tangents});
    key.add(int64_t{call.raises});
    add_function(key, captured);
  };
  const Tensors found = call_control(write_key, inputs, [&] {
    const Graph body = flatten_calls(captured.graph);
    const auto refined = [body, call](size_t order) {
      const auto again = [&](List in) { return tensors_of(call.solve_for_derivatives(in, order)); };
      return order <= 1 ? body : capture_variant(input_types(body), again);
    };
    return Control{.kind = Control::Kind::Checkpoint,
                   .bodies = {body},
                   .prefers_tangents = prefers_tangents,
                   .refined = refined};
  });
  return {found[0], {found[1], found[2], found[3]}};
}

}  // namespace

Solved run_odeint(OdeFunction f, const NamedTree& y0, const Tensor& times,
                  const solvers::OdeOptions& options, SolverCall call) {
  const OpScope op("odeint", call.where);
  const Origin origin = current_origin();
  const Raveling unknowns(y0, "y0");
  const Tensor targets = checked_times(times), start = unknowns.vector();
  const DType time_dtype =
      is_floating_point(times.dtype()) ? promote_types(times.dtype(), start.dtype()) : float64;
  const PureFunction function(function_name, std::array{TensorType{time_dtype}, unknowns.type()},
                              [&](List in) {
                                const NamedTree slope = f(in[0], unknowns.argument(in[1]));
                                const OpScope again(origin);
                                return Tensors{unknowns.vector(slope, "result")};
                              });
  const Graph& graph = function.captured().graph;
  // Whether an opaque function has a derivative shows only when that runs.
  Outcome outcome = options.control_derivatives && host_calls_in(graph) == HostCalls::None
                        ? solve_refinably({graph, options, call.raises, origin},
                                          function.inputs_for(std::array{targets, start}))
                        : integrate(function, targets, start, options, 0).outcome;
  outcome.status.progress = detach(outcome.status.progress).to(time_dtype);
  return {
      unknowns.tree(call.raises ? if_at_last_time(outcome, options.max_steps, origin) : outcome.x),
      outcome.status};
}

}  // namespace gradfuse::detail
