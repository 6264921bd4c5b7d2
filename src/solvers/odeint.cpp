// A `scan` goes through the times, and for each a `while_loop` takes steps until it is reached. The
// derivatives are those of the accepted steps, with the times between them held fixed.

#include <gradfuse/control_flow.h>

#include "autodiff/raveling.h"
#include "ir/passes.h"
#include "ops/primitives.h"
#include "solvers/convergence.h"
#include "solvers/probe.h"

namespace gradfuse::detail {
namespace {

constexpr const char* function_name = "the function of odeint";

/// The last accepted step, for dense output.
struct Piece {
  Tensor start, width, first;
  std::vector<Tensor> bends;
  GRADFUSE_FIELDS(start, width, first, bends)
};

struct OdeState {
  Tensor t;
  OdePoint point;
  std::optional<Piece> piece;
  std::optional<Probe> probe;
  /// The length of the next step, which is positive.
  Tensor h;
  Tensor steps;
  GRADFUSE_FIELDS(t, point, piece, probe, h, steps)
};

template <class Tree>
Tree detached(const Tree& value) {
  return tree::map([](const Tensor& leaf) { return detach(leaf); }, value);
}

template <class Tree>
Tree either(const Tensor& first, const Tree& a, const Tree& b) {
  return tree::map([&](const Tensor& x, const Tensor& y) { return where(first, x, y); }, a, b);
}

Tensor direction_of(const Tensor& times) {
  return where(times[-1] < times[0], -1, ones_like(times[0]));
}

class Integrator {
 public:
  Integrator(const Equations& f, const Tensor& times, const solvers::OdeOptions& options,
             DType dtype)
      : f_(f),
        stepper_(options.stiff ? rodas : dormand_prince),
        options_(options),
        rtol_(options.rtol.value_or(default_rtol(dtype))),
        atol_(options.atol.value_or(rtol_ / 100)),
        end_(times[-1]),
        direction_(direction_of(times)) {
    check_tolerances(rtol_, atol_, options.max_steps);
    if (!(options.longest_step.value_or(1) > 0))
      fail("longest_step must be positive, but got {}", options.longest_step.value_or(1));
    // An element that stays at zero must not divide zero by zero.
    atol_ = std::max(atol_, std::sqrt(finfo(dtype).smallest_normal));
  }

  OdeState start(const Tensor& t, const Tensor& y, const std::optional<Probe>& probe) const {
    const OdePoint point{y, f_(t, y)};
    OdeState state{t, point, {}, probe, first_step(detach(t), detached(point)), zeros({}, {int64})};
    if (stepper_.bends > 0) {
      // At its start, which is all that can be asked for, this has the right value and slope.
      state.piece = {t, ones_like(t), y, std::vector(stepper_.bends, zeros_like(y))};
      state.piece->bends[0] = point.slope;
    }
    return state;
  }

  /// Goes on to `target` or beyond, and gives the solution there, or NaN if it cannot be reached.
  std::pair<OdeState, Tensor> advance(const OdeState& from, const Tensor& target) const {
    const auto goes_on = [&](const OdeState& state) {
      // A step of a few roundings would be rounded back to the length that was just rejected.
      const Tensor moves = state.t + state.h / 8 != state.t;
      return logical_and(logical_and(is_before(state.t, target), state.steps < options_.max_steps),
                         logical_and(moves, state.h > 0));
    };
    const Tensor stop = stepper_.bends > 0 ? end_ : target;
    const OdeState state =
        while_loop(goes_on, [&](const OdeState& now) { return attempt(now, stop); }, from,
                   {.max_steps = options_.max_steps});
    const Tensor failed = is_before(state.t, target);
    const DType dtype = state.point.y.dtype();
    const auto& piece = state.piece;
    // The offset of a method with no dense output is zero, but has the derivative in the time.
    const Tensor offset = where(failed, 0, target - (piece ? piece->start : state.t));
    const Tensor y = piece ? interpolate(piece->first, state.point.y, piece->bends,
                                         (offset / piece->width).to(dtype))
                           : state.point.y + offset.to(dtype) * state.point.slope;
    return {state, where(failed, NAN, y)};
  }

 private:
  Tensor is_before(const Tensor& t, const Tensor& target) const {
    return logical_not(direction_ * (target - t) <= 0);
  }

  /// A step in which y changes by about a hundredth.
  Tensor first_step(const Tensor& t, const OdePoint& point) const {
    const Tensor scale = atol_ + rtol_ * abs(point.y);
    const Tensor span = abs(detach(end_) - t);
    const Tensor guess =
        0.01 *
        (largest_magnitude(point.y / scale) / largest_magnitude(point.slope / scale)).to(t.dtype());
    const Tensor h = where(guess > 0, minimum(guess, span * 0.01), span * 1e-6);
    return limited(maximum(h, 16 * finfo(t.dtype()).eps * abs(t)));
  }

  Tensor limited(const Tensor& h) const {
    return options_.longest_step ? minimum(h, *options_.longest_step) : h;
  }

  /// A step that has no derivatives.
  struct Trial {
    OdeStep step;
    std::optional<Probe> probe;
    /// The square of its error over what is allowed. It is infinite if the step is not finite.
    Tensor excess;
  };

  Trial try_step(const OdeState& state, const Tensor& h) const {
    Trial trial;
    Tensor of_probe = zeros({}, {state.point.y.dtype()});
    if (state.probe) {
      const Equations::Probed probed =
          f_.step_with(*state.probe, stepper_, state.t, state.point, h);
      trial = {detached(probed.step), detached(probed.probe), {}};
      // Ten times the tolerance seldom shortens a step of a solution that moves. And the probe
      // never shortens one until the time no longer moves.
      const double tolerance = 10 * std::max(rtol_, atol_);
      of_probe = where(state.t + h / 1024 == state.t, 0, probed.error / tolerance / tolerance);
    } else {
      trial.step = detached(stepper_.step(f_, state.t, state.point, h));
    }
    const OdePoint& end = trial.step.end;
    const Tensor scale = atol_ + rtol_ * maximum(abs(state.point.y), abs(end.y));
    // A product with zero is NaN where its factor is not finite.
    const Tensor excess = mean(square(trial.step.error / scale + 0 * end.y + 0 * end.slope));
    trial.excess = detach(where(isnan(excess), HUGE_VAL, maximum(excess, of_probe)));
    return trial;
  }

  /// Tries one step, which does not go past `stop`.
  OdeState attempt(const OdeState& state, const Tensor& stop) const {
    const Tensor is_last = abs(stop - state.t) <= 1.01 * state.h;
    const Tensor t = where(is_last, stop, detach(state.t) + direction_ * state.h);
    const Tensor h = t - state.t;
    const Trial trial = try_step(state, h);
    const Tensor accepts = trial.excess <= 1;

    // A rejected step may have overflowed, or left the function's domain, and a gradient of zero
    // through it would be NaN. So the derivatives come from a step that then has no length.
    // If the function is steep there, even that gives NaN, which must not get out.
    const auto shut = [&](const Tensor& x) {
      return f_.may_be_steep() ? where(accepts, x, detach(x)) : x;
    };
    const auto field = [&](const Tensor& now, const Tensor& y) { return f_(shut(now), shut(y)); };
    const OdeStep step =
        tree::map(with_slope_of, trial.step,
                  stepper_.step(field, state.t, state.point, where(accepts, h, 0)));
    OdeState next{t, step.end, {}, trial.probe, state.h, state.steps};
    if (state.piece) next.piece = {state.t, h, state.point.y, step.bends};
    next = either(accepts, next, state);

    const Tensor factor = 0.9 * exp(log(trial.excess) * (-0.5 / stepper_.order));
    const Tensor length = detach(abs(h)) * clamp(factor, 0.2, 8).to(h.dtype());
    // A step that was cut short at `stop` says little about the next.
    next.h = limited(where(logical_and(accepts, is_last), maximum(length, state.h), length));
    next.steps = state.steps + 1;
    return next;
  }

  const Equations& f_;
  const Stepper& stepper_;
  const solvers::OdeOptions& options_;
  double rtol_, atol_;
  Tensor end_, direction_;
};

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

struct Integrated {
  /// The solution, the time that was reached, and the number of steps.
  Tensors results;
  /// Whether forward mode works for all inputs, and no infinite slope in one can make the tangents
  /// of the others NaN.
  bool suits_tangents;
};

/// Its steps are short enough for derivatives up to that order.
Integrated integrate(const PureFunction& function, const Tensor& times, const Tensor& start,
                     const solvers::OdeOptions& options, size_t order) {
  Equations equations(function);
  const Integrator integrator(equations, times, options, start.dtype());
  const Tensor t0 = times[0];
  const auto probe = order > 0 ? equations.start_probe(t0, start, order) : std::nullopt;
  const auto [last, ys] =
      scan([&](const OdeState& state,
               const Tensor& target) { return integrator.advance(state, target); },
           integrator.start(t0, start, probe), times);
  return {{ys, detach(last.t), last.steps},
          probe && equations.probes_closure() && !equations.may_be_steep()};
}

/// The same for a graph. `inputs` are the times, and then the graph's but the first.
Integrated integrate_graph(const Graph& graph, std::span<const Tensor> inputs,
                           const solvers::OdeOptions& options, size_t order) {
  const std::vector<TensorType> types = input_types(graph);
  const PureFunction function(function_name, std::span(types).first(2),
                              [&](std::span<const Tensor> in) {
                                return evaluate(graph, followed_by(in, inputs.subspan(2)));
                              });
  return integrate(function, inputs[0], inputs[1], options, order);
}

/// Integrates inside a checkpoint. Its steps serve a first derivative, and the rule for a higher
/// one has it captured again.
Tensors integrate_refinably(const PureFunction& function, const Tensor& times, const Tensor& start,
                            const solvers::OdeOptions& options) {
  const Graph& graph = function.captured().graph;
  const Tensors inputs = function.inputs_for(std::array{times, start});
  bool prefers_tangents = false;
  const auto solve = [&](std::span<const Tensor> in) {
    const Integrated found = integrate_graph(graph, in, options, 1);
    // A GPU's thread has no registers to spare for tangents.
    prefers_tangents = found.suits_tangents && !start.device().is_cuda();
    return found.results;
  };
  const Captured captured = capture_function("odeint", types_of(inputs), solve, Runs::Once);
  const auto write_key = [&](MemoKey& key) {
    key.add_name("odeint");
    key.add(int64_t{prefers_tangents});
    add_function(key, captured);
  };
  return call_control(write_key, inputs, [&] {
    const Graph body = flatten_calls(captured.graph);
    const auto refined = [body, graph, options, origin = current_origin()](int order) {
      const OpScope op(origin);
      const auto again = [&](std::span<const Tensor> in) {
        return integrate_graph(graph, in, options, static_cast<size_t>(order)).results;
      };
      return order <= 1 ? body : capture_variant(input_types(body), again);
    };
    return Control{.kind = Control::Kind::Checkpoint,
                   .bodies = {body},
                   .prefers_tangents = prefers_tangents,
                   .refined = refined};
  });
}

}  // namespace

Solved run_odeint(OdeFunction f, const NamedTree& y0, const Tensor& times,
                  const solvers::OdeOptions& options, SolverCall call) {
  const OpScope op("odeint", call.where);
  const Origin origin = current_origin();
  const Raveling unknowns(y0, "y0");
  const Tensor targets = checked_times(times);
  const DType dtype = unknowns.type().dtype;
  const DType time_dtype =
      is_floating_point(times.dtype()) ? promote_types(times.dtype(), dtype) : float64;
  const PureFunction function(function_name, std::array{TensorType{time_dtype}, unknowns.type()},
                              [&](std::span<const Tensor> in) {
                                const NamedTree slope = f(in[0], unknowns.argument(in[1]));
                                const OpScope again(origin);
                                return Tensors{unknowns.vector(slope, "result")};
                              });
  // Whether an opaque function has a derivative shows only when that runs.
  const bool is_probed =
      options.control_derivatives && host_calls_in(function.captured().graph) == HostCalls::None;
  const Tensors found = is_probed
                            ? integrate_refinably(function, targets, unknowns.vector(), options)
                            : integrate(function, targets, unknowns.vector(), options, 0).results;
  const Tensor &ys = found[0], &reached = found[1];
  const Tensor is_done = direction_of(targets) * (targets[-1] - reached) <= 0;
  const Outcome outcome{ys, {is_done, found[2], detach(reached).to(time_dtype)}};
  return {unknowns.tree(call.raises ? if_converged(outcome, options.max_steps,
                                                   Shortfall::Reason::OutOfTimeSteps,
                                                   Shortfall::Reason::StepTooSmall, origin)
                                    : ys),
          outcome.status};
}

}  // namespace gradfuse::detail
