#include "solvers/probe.h"

#include <gradfuse/transforms.h>

#include <map>

#include "ops/primitives.h"
#include "solvers/convergence.h"

namespace gradfuse::detail {
namespace {

/// A function's value at the number `s`, and then its derivatives up to that order.
template <class Function>
auto derivatives_at(const Function& function, const Tensor& s, size_t order)
    -> std::vector<decltype(function(s))> {
  if (order == 0) return {function(s)};
  const auto lower = [&](const Tensor& near) { return derivatives_at(function, near, order - 1); };
  auto [values, slopes] = jvp(lower, s, ones_like(s));
  values.push_back(slopes.back());
  return values;
}

/// The same point, whose derivatives in `s` at zero are the given ones.
OdePoint with_derivatives(const OdePoint& point, const std::vector<OdePoint>& derivatives,
                          const Tensor& s) {
  Tensor power = s;
  OdePoint series{power * derivatives[0].y, power * derivatives[0].slope};
  for (size_t k = 1; k < derivatives.size(); ++k) {
    power = power * s / static_cast<double>(k + 1);
    series = {series.y + power * derivatives[k].y, series.slope + power * derivatives[k].slope};
  }
  return {with_slope_of(detach(point.y), series.y),
          with_slope_of(detach(point.slope), series.slope)};
}

struct ScaledStep {
  OdePoint end;
  /// The mean square.
  Tensor error;
  Tensor is_usable;
};

/// A step of one of the probe's derivatives, times `factor`, with its error relative to `size`.
/// Where a slope is infinite, as that of a square root at zero, the derivative starts again.
ScaledStep scaled_step(const OdeStep& step, const Tensor& factor, const Tensor& size,
                       const OdePoint& start) {
  const Tensor error = mean(square(step.error * (1 / size)));
  const Tensor is_usable = isfinite(error + size + sum(step.end.slope));
  return {{where(is_usable, step.end.y * factor, start.y),
           where(is_usable, step.end.slope * factor, 0)},
          where(is_usable, error, 0),
          is_usable};
}

/// Multiples of the golden angle have no pattern that the equations are likely to share. No element
/// is near zero, where the probe would not see it.
Tensor patternless_like(const Tensor& x, size_t which) {
  if (is_complex(x.dtype())) return view_as_complex(patternless_like(view_as_real(x), which));
  const Tensor angles =
      arange(x.numel(), {float64}) * 2.399963 + (0.5 + static_cast<double>(which));
  const Tensor waves = cos(angles);
  return reshape((waves + sign(waves)) / 2, x.shape()).to(x.dtype());
}

bool is_while_loop(const Node& node) {
  const Control* control = node.prim == Prim::Call ? node.callee()->control() : nullptr;
  return control && control->kind == Control::Kind::While;
}

bool is_steep(const Node& node) {
  using enum Prim;
  return node.prim == Sqrt || node.prim == Pow || node.prim == Asin || node.prim == Acos;
}

/// How far the probe moves a value, on which the slope depends as strongly as `effect` says. That
/// is by its own size, but a value that is small beside its effect is moved further, or the probe
/// would not see it.
Tensor disturbance(const Tensor& value, const Tensor& effect) {
  const Tensor size = abs(detach(value));
  const Tensor plain = where(size > 0, size, 1);
  return effect.defined() ? fmax(plain, minimum(1 / abs(detach(effect)), 1)) : plain;
}

}  // namespace

Equations::Equations(const PureFunction& function)
    : function_(function),
      time_dtype_(input_types(function.captured().graph)[0].dtype),
      may_be_steep_(find_node(function.captured().graph, is_steep) != nullptr) {}

Tensor Equations::operator()(const Tensor& t, const Tensor& y) const {
  return function_(std::array{t.to(time_dtype_), y})[0];
}

Tensor Equations::shifted_by(const Tensor& shift, const Tensor& t, const Tensor& y) const {
  Tensors values = function_.closed_over();
  for (Tensor& value : values) value = detach(value);
  for (size_t i = 0; i < directions_.size(); ++i) {
    if (directions_[i].defined())
      values[i] = with_slope_of(values[i], shift.to(values[i].dtype()) * directions_[i]);
  }
  return function_(std::array{t.to(time_dtype_), y}, values)[0];
}

std::vector<Tensor> Equations::effects_at(const Tensor& t, const Tensor& y) const {
  const Tensors& values = function_.closed_over();
  std::vector<Tensor> effects(values.size());
  // The gradient of such a loop cannot always be exported.
  if (find_node(function_.captured().graph, is_while_loop)) return effects;
  std::map<size_t, Tensor> inexact;
  for (size_t i = 0; i < values.size(); ++i) {
    if (is_inexact(values[i].dtype())) inexact[i] = detach(values[i]);
  }
  if (inexact.empty()) return effects;
  const auto slope = [&](const std::map<size_t, Tensor>& moved) {
    Tensors all = values;
    for (const auto& [i, value] : moved) all[i] = value;
    return function_(std::array{detach(t).to(time_dtype_), detach(y)}, all)[0];
  };
  try {
    for (const auto& [i, effect] : vjp(slope, inexact).second(patternless_like(y, 0)))
      effects[i] = effect;
  } catch (const AutodiffError&) {  // NOLINT(bugprone-empty-catch): there is then no gradient.
  }
  return effects;
}

std::optional<Probe> Equations::try_probe(const Tensor& t, const Tensor& y, size_t order) const {
  const Tensor direction = patternless_like(y, 0), gain = ones({}, {y.dtype()});
  const auto slope = [&](const Tensor& s) {
    return shifted_by(s, detach(t), with_slope_of(detach(y), s * direction));
  };
  try {
    const std::vector<Tensor> slopes = derivatives_at(slope, zeros_like(gain), order);
    Probe probe{{}, gain};
    for (size_t k = 1; k <= order; ++k)
      probe.derivatives.push_back({k == 1 ? direction : zeros_like(y), detach(slopes[k])});
    return probe;
  } catch (const AutodiffError&) {
    return order > 1 ? try_probe(t, y, order - 1) : std::nullopt;
  }
}

std::optional<Probe> Equations::start_probe(const Tensor& t, const Tensor& y, size_t order) {
  const Tensors& values = function_.closed_over();
  const std::vector<Tensor> effects = effects_at(t, y);
  for (size_t i = 0; i < values.size(); ++i) {
    directions_.push_back(is_inexact(values[i].dtype()) ? disturbance(values[i], effects[i]) *
                                                              patternless_like(values[i], 1 + i)
                                                        : Tensor());
  }
  if (std::optional<Probe> probe = try_probe(t, y, order)) return probe;
  // A custom rule has no derivative in what it closes over, so this moves only the start.
  directions_.clear();
  return try_probe(t, y, order);
}

Equations::Probed Equations::step_with(const Probe& probe, const Stepper& stepper, const Tensor& t,
                                       const OdePoint& start, const Tensor& h) const {
  const auto step_at = [&](const Tensor& s) {
    const Tensor shift = s * probe.gain;
    const auto field = [&](const Tensor& now, const Tensor& y) {
      return shifted_by(shift, now, y);
    };
    return stepper.step(field, detach(t), with_derivatives(start, probe.derivatives, s), detach(h));
  };
  const std::vector<OdeStep> steps =
      derivatives_at(step_at, zeros_like(probe.gain), probe.derivatives.size());
  // Scaling the direction down by this scales each derivative by a power of it.
  const Tensor size = maximum(largest_magnitude(steps[1].end.y), 1), shrink = 1 / size;
  const ScaledStep first = scaled_step(steps[1], shrink, size, probe.derivatives[0]);
  Probed found{steps[0],
               {{first.end}, where(first.is_usable, probe.gain * shrink, probe.gain)},
               first.error};
  Tensor factor = shrink;
  for (size_t k = 2; k < steps.size(); ++k) {
    factor = factor * shrink;
    const Tensor own_size = maximum(largest_magnitude(steps[k].end.y), 1 / factor);
    const ScaledStep higher = scaled_step(steps[k], factor, own_size, probe.derivatives[k - 1]);
    found.probe.derivatives.push_back(higher.end);
    found.error = maximum(found.error, higher.error);
  }
  return found;
}

}  // namespace gradfuse::detail
