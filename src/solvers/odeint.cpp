// A `scan` goes through the times, and for each a `while_loop` takes steps until it is reached. The
// derivatives are those of the accepted steps, with their lengths held fixed.

#include <gradfuse/control_flow.h>

#include "autodiff/checkpoint.h"
#include "autodiff/raveling.h"
#include "ops/primitives.h"
#include "solvers/convergence.h"
#include "solvers/probe.h"
#include "solvers/signals.h"

namespace gradfuse::detail {
namespace {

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
  /// If it is ahead, a signal switches before this time.
  std::optional<Tensor> switch_by;
  GRADFUSE_FIELDS(t, point, piece, probe, h, steps, switch_by)
};

template <class Tree>
Tree detached(const Tree& value) {
  return tree::map([](const Tensor& leaf) { return detach(leaf); }, value);
}

template <class Tree>
Tree either(const Tensor& first, const Tree& a, const Tree& b) {
  return tree::map([&](const Tensor& x, const Tensor& y) { return where(first, x, y); }, a, b);
}

class Integrator {
 public:
  Integrator(const Equations& f, const std::optional<Signals>& signals, const Tensor& times,
             const solvers::OdeOptions& options, DType dtype)
      : f_(f),
        signals_(signals),
        stepper_(options.stiff ? rodas : dormand_prince),
        options_(options),
        rtol_(options.rtol.value_or(default_rtol(dtype))),
        atol_(options.atol.value_or(rtol_ / 100)),
        end_(times[-1]),
        span_(detach(abs(end_ - times[0]))),
        direction_(where(end_ < times[0], -1, ones_like(end_))) {
    check_tolerances(rtol_, atol_, options.max_steps);
    if (!(options.longest_step.value_or(1) > 0))
      fail("longest_step must be positive, but got {}", options.longest_step.value_or(1));
    // An element that stays at zero must not divide zero by zero.
    atol_ = std::max(atol_, std::sqrt(finfo(dtype).smallest_normal));
  }

  OdeState start(const Tensor& t, const Tensor& y, const std::optional<Probe>& probe) const {
    const OdePoint point{y, f_(t, y)};
    const Tensor h = first_step(detach(t), detached(point));
    OdeState state{t, point, {}, probe, h, zeros({}, {int64}), {}};
    if (signals_ && signals_->has(Signals::Kind::Switch)) state.switch_by = detach(t);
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

  Tensor is_before(const Tensor& t, const Tensor& target) const {
    return logical_not(direction_ * (target - t) <= 0);
  }

 private:
  /// A step in which y changes by about a hundredth.
  Tensor first_step(const Tensor& t, const OdePoint& point) const {
    const Tensor scale = atol_ + rtol_ * abs(point.y);
    const Tensor guess =
        0.01 *
        (largest_magnitude(point.y / scale) / largest_magnitude(point.slope / scale)).to(t.dtype());
    const Tensor h = where(guess > 0, minimum(guess, span_ * 0.01), span_ * 1e-6);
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
    /// Whether a signal switches in it, if the function has such a signal.
    Tensor switches;
  };

  /// The roughness that signals may have in a step. A wave may then turn by 0.4 radians at a
  /// tolerance of 1e-8, and by 1.5 at 1e-5.
  double most_roughness() const {
    return std::min(150 * std::pow(std::max(rtol_, atol_), 0.8), 0.1);
  }
  /// A signal that jumps is rough in any step, so a step counts for less if it is shorter than
  /// this.
  Tensor short_step() const { return span_ / 1000; }
  Tensor longest_across_switch() const { return most_roughness() * short_step(); }

  /// As `Trial::excess`, for what the signals do in a step.
  Tensor excess_of(const Signals::Change& change, const Tensor& h) const {
    Tensor excess = zeros_like(h);
    if (change.roughness.defined())
      excess = square(change.roughness * minimum(abs(h) / short_step(), 1) / most_roughness());
    if (!change.switches.defined()) return excess;
    const Tensor is_too_long = logical_and(change.switches, abs(h) > longest_across_switch());
    return where(is_too_long, maximum(excess, 2), excess);
  }

  Trial try_step(const OdeState& state, const Tensor& h) const {
    Trial trial;
    Tensor of_derivatives = zeros({}, {state.point.y.dtype()});
    if (state.probe) {
      const Equations::Probed probed =
          f_.step_with(*state.probe, stepper_, state.t, state.point, h);
      trial = {detached(probed.step), detached(probed.probe), {}, {}};
      // Ten times the tolerance seldom shortens a step of a solution that moves.
      const double tolerance = 10 * std::max(rtol_, atol_);
      of_derivatives = probed.error / tolerance / tolerance;
    } else {
      trial.step = detached(stepper_.step(f_, state.t, state.point, h));
    }
    const OdePoint& end = trial.step.end;
    if (signals_) {
      const Signals::Change change = signals_->between(state.t, state.point.y, state.t + h, end.y);
      trial.switches = change.switches;
      of_derivatives = maximum(of_derivatives, excess_of(change, h).to(end.y.dtype()));
    }
    // The derivatives never shorten a step until the time no longer moves.
    of_derivatives = where(state.t + h / 1024 == state.t, 0, of_derivatives);
    const Tensor scale = atol_ + rtol_ * maximum(abs(state.point.y), abs(end.y));
    // A product with zero is NaN where its factor is not finite.
    const Tensor excess = mean(square(trial.step.error / scale + 0 * end.y + 0 * end.slope));
    trial.excess = detach(where(isnan(excess), HUGE_VAL, maximum(excess, of_derivatives)));
    return trial;
  }

  /// Tries one step, which does not go past `stop`.
  OdeState attempt(const OdeState& state, const Tensor& stop) const {
    const Tensor is_last = abs(stop - state.t) <= 1.01 * state.h;
    const Tensor t = where(is_last, stop, state.t + direction_ * state.h);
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
    OdeState next{t, step.end, {}, trial.probe, state.h, state.steps, state.switch_by};
    if (state.piece) next.piece = {state.t, h, state.point.y, step.bends};
    next = either(accepts, next, state);

    const Tensor factor = 0.9 * exp(log(trial.excess) * (-0.5 / stepper_.order));
    const Tensor length = detach(abs(h)) * clamp(factor, 0.2, 8).to(h.dtype());
    // A step that was cut short at `stop` says little about the next.
    next.h = limited(where(logical_and(accepts, is_last), maximum(length, state.h), length));
    next.steps = state.steps + 1;
    if (state.switch_by) {
      // The steps find a switch by bisection, which ends while the time still moves.
      const Tensor by = where(logical_and(trial.switches, ~accepts), detach(t), *state.switch_by);
      const Tensor least = maximum(longest_across_switch(), 64 * finfo(float64).eps * abs(by));
      const Tensor half = maximum(abs(by - detach(next.t)), least) / 2;
      next.h = where(is_before(next.t, by), minimum(next.h, half), next.h);
      next.switch_by = by;
    }
    return next;
  }

  const Equations& f_;
  const std::optional<Signals>& signals_;
  const Stepper& stepper_;
  const solvers::OdeOptions& options_;
  double rtol_, atol_;
  Tensor end_, span_, direction_;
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
  const PureFunction function("the function of odeint",
                              std::array{TensorType{time_dtype}, unknowns.type()},
                              [&](std::span<const Tensor> in) {
                                const NamedTree slope = f(in[0], unknowns.argument(in[1]));
                                const OpScope again(origin);
                                return Tensors{unknowns.vector(slope, "result")};
                              });
  Equations equations(function, time_dtype);
  const Tensor t0 = targets[0], start = unknowns.vector();
  const auto probe = options.control_derivatives ? equations.start_probe(t0, start) : std::nullopt;
  const auto signals = probe ? std::optional(Signals(function)) : std::nullopt;
  const Integrator integrator(equations, signals, targets, options, dtype);
  const auto solve = [&](std::span<const Tensor>) {
    const auto [last, ys] =
        scan([&](const OdeState& state,
                 const Tensor& target) { return integrator.advance(state, target); },
             integrator.start(t0, start, probe), targets);
    return Tensors{ys, detach(last.t), last.steps};
  };
  // A GPU's thread has no registers to spare for tangents. And an infinite slope in one input would
  // make the tangents of all inputs NaN.
  const bool prefers_tangents =
      probe && equations.probes_closure() && !start.device().is_cuda() && !equations.may_be_steep();
  const Tensors found =
      prefers_tangents ? call_checkpoint(capture_function("odeint", {}, solve, Runs::Once), true)
                       : solve({});
  const Tensor &ys = found[0], &reached = found[1];
  const Outcome outcome{ys,
                        {logical_not(integrator.is_before(reached, targets[-1])), found[2],
                         detach(reached).to(time_dtype)}};
  return {unknowns.tree(call.raises ? if_converged(outcome, options.max_steps,
                                                   Shortfall::Reason::OutOfTimeSteps,
                                                   Shortfall::Reason::StepTooSmall, origin)
                                    : ys),
          outcome.status};
}

}  // namespace gradfuse::detail
