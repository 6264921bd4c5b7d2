// A `scan` goes through the times, and for each a `while_loop` takes steps until it is reached. The
// derivatives are those of the accepted steps, with their lengths held fixed.

#include <gradfuse/control_flow.h>
#include <gradfuse/transforms.h>

#include "autodiff/raveling.h"
#include "ops/primitives.h"
#include "solvers/convergence.h"
#include "solvers/steppers.h"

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
  /// A small disturbance of `point`, of size 1 at most. Its error stands for that of derivatives.
  std::optional<OdePoint> probe;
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

Tensor mean_square(const Tensor& x) { return mean(square(x)); }

class Integrator {
 public:
  Integrator(Field f, const Tensor& times, const solvers::OdeOptions& options, DType dtype)
      : f_(f),
        stepper_(options.stiff ? rodas : dormand_prince),
        options_(options),
        rtol_(options.rtol.value_or(default_rtol(dtype))),
        atol_(options.atol.value_or(rtol_ / 100)),
        end_(times[-1]),
        direction_(where(end_ < times[0], -1, ones_like(end_))) {
    check_tolerances(rtol_, atol_, options.max_steps);
    if (!(options.longest_step.value_or(1) > 0))
      fail("longest_step must be positive, but got {}", options.longest_step.value_or(1));
    // An element that stays at zero must not divide zero by zero.
    atol_ = std::max(atol_, std::sqrt(finfo(dtype).smallest_normal));
  }

  OdeState start(const Tensor& t, const Tensor& y, bool has_probe) const {
    const OdePoint point{y, f_(t, y)};
    OdeState state{t, point, {}, {}, first_step(detach(t), detached(point)), zeros({}, {int64})};
    if (stepper_.bends > 0) {
      // At its start, which is all that can be asked for, this has the right value and slope.
      state.piece = {t, ones_like(t), y, std::vector(stepper_.bends, zeros_like(y))};
      state.piece->bends[0] = point.slope;
    }
    if (has_probe) state.probe = first_probe(t, y);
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

  /// Nothing, if the function has no forward mode.
  std::optional<OdePoint> first_probe(const Tensor& t, const Tensor& y) const {
    // Multiples of the golden angle have no pattern that the equations are likely to share.
    const Tensor direction = cos(arange(y.size(0), {y.dtype()}) * 2.399963 + 0.5);
    try {
      const auto slope = [&](const Tensor& x) { return f_(t, x); };
      return OdePoint{direction, detach(jvp(slope, y, direction).second)};
    } catch (const AutodiffError&) {
      return std::nullopt;
    }
  }

  /// A step that has no derivatives.
  struct Trial {
    OdeStep step;
    std::optional<OdePoint> probe;
    /// The square of its error over what is allowed. It is infinite if the step is not finite.
    Tensor excess;
  };

  Trial try_step(const OdeState& state, const Tensor& h) const {
    const auto step_from = [&](const OdePoint& point) {
      return stepper_.step(f_, state.t, point, h);
    };
    Trial trial;
    Tensor of_probe = zeros({}, {state.point.y.dtype()});
    if (state.probe) {
      const auto [step, change] = jvp(step_from, state.point, *state.probe);
      trial.step = detached(step);
      const Tensor size = maximum(largest_magnitude(change.end.y), 1);
      const Tensor shrink = 1 / size;
      // Ten times the tolerance seldom shortens a step of a solution that moves.
      const Tensor excess = mean_square(change.error * (shrink * (0.1 / std::max(rtol_, atol_))));
      // Where a slope is infinite, as that of a square root at zero, the probe starts again.
      const Tensor is_usable = isfinite(excess + size + sum(change.end.slope));
      of_probe = where(is_usable, excess, 0);
      trial.probe = detached(OdePoint{where(is_usable, change.end.y * shrink, state.probe->y),
                                      where(is_usable, change.end.slope * shrink, 0)});
    } else {
      trial.step = detached(step_from(state.point));
    }
    const OdePoint& end = trial.step.end;
    const Tensor scale = atol_ + rtol_ * maximum(abs(state.point.y), abs(end.y));
    // A product with zero is NaN where its factor is not finite.
    const Tensor excess = mean_square(trial.step.error / scale + 0 * end.y + 0 * end.slope);
    trial.excess = detach(where(isnan(excess), HUGE_VAL, maximum(excess, of_probe)));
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
    const OdeStep step = tree::map(with_slope_of, trial.step,
                                   stepper_.step(f_, state.t, state.point, where(accepts, h, 0)));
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

  Field f_;
  const Stepper& stepper_;
  const solvers::OdeOptions& options_;
  double rtol_, atol_;
  Tensor end_, direction_;
};

/// The times in a floating-point dtype, through a check that they are in order.
Tensor checked_times(const Tensor& given, DType dtype) {
  if (given.dim() != 1 || given.size(0) < 1 || is_complex(given.dtype()))
    fail<ShapeError>("times must be a real vector that is not empty, but got {}", type_of(given));
  const Tensor times = given.to(promote_types(given.dtype(), dtype));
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
  const Tensor targets = checked_times(times, unknowns.type().dtype);
  const PureFunction function("the function of odeint",
                              std::array{TensorType{targets.dtype()}, unknowns.type()},
                              [&](std::span<const Tensor> in) {
                                const NamedTree slope = f(in[0], unknowns.argument(in[1]));
                                const OpScope again(origin);
                                return Tensors{unknowns.vector(slope, "result")};
                              });
  const auto field = [&](const Tensor& t, const Tensor& y) {
    return function(std::array{t, y})[0];
  };
  const Integrator integrator(field, targets, options, unknowns.type().dtype);
  // Whether an opaque function has a derivative shows only when that runs.
  const bool has_probe =
      options.control_derivatives && host_calls_in(function.captured().graph) == HostCalls::None;
  const auto [last, ys] =
      scan([&](const OdeState& state,
               const Tensor& target) { return integrator.advance(state, target); },
           integrator.start(targets[0], unknowns.vector(), has_probe), targets);

  const Outcome outcome{
      ys, {logical_not(integrator.is_before(last.t, targets[-1])), last.steps, detach(last.t)}};
  return {unknowns.tree(call.raises ? if_converged(outcome, options.max_steps,
                                                   Shortfall::Reason::OutOfTimeSteps,
                                                   Shortfall::Reason::StepTooSmall, origin)
                                    : ys),
          outcome.status};
}

}  // namespace gradfuse::detail
