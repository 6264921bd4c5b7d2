// A `scan` goes through the times, and for each a `while_loop` takes steps until it is reached. The
// derivatives are those of the accepted steps, with the times between them held fixed.

#include "solvers/integrator.h"

#include <gradfuse/control_flow.h>

#include "ops/primitives.h"
#include "solvers/probe.h"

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
        direction_(where(end_ < times[0], -1, ones_like(end_))) {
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

}  // namespace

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
  return {{ys, {logical_not(integrator.is_before(last.t, times[-1])), last.steps, detach(last.t)}},
          probe && equations.probes_closure() && !equations.may_be_steep()};
}

}  // namespace gradfuse::detail
