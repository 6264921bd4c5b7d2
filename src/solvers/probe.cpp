#include "solvers/probe.h"

#include <gradfuse/transforms.h>

#include <map>

#include "ops/primitives.h"
#include "solvers/convergence.h"

namespace gradfuse::detail {
namespace {

using Disturbed = std::pair<OdePoint, Tensor>;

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

Equations::Equations(const PureFunction& function, DType time_dtype)
    : function_(function),
      time_dtype_(time_dtype),
      may_be_steep_(find_node(function.captured().graph, is_steep) != nullptr) {}

Tensor Equations::operator()(const Tensor& t, const Tensor& y) const {
  return function_(std::array{t.to(time_dtype_), y})[0];
}

Tensor Equations::shifted_by(const Tensor& shift, const Tensor& t, const Tensor& y) const {
  Tensors values = function_.closed_over();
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

std::optional<Probe> Equations::start_probe(const Tensor& t, const Tensor& y) {
  // Whether an opaque function has a derivative shows only when that runs.
  if (host_calls_in(function_.captured().graph) != HostCalls::None) return std::nullopt;
  const Tensors& values = function_.closed_over();
  const std::vector<Tensor> effects = effects_at(t, y);
  for (size_t i = 0; i < values.size(); ++i) {
    directions_.push_back(is_inexact(values[i].dtype()) ? disturbance(values[i], effects[i]) *
                                                              patternless_like(values[i], 1 + i)
                                                        : Tensor());
  }
  const std::pair direction(patternless_like(y, 0), ones({}, {y.dtype()}));
  const auto slope = [&](const std::pair<Tensor, Tensor>& x) {
    return shifted_by(x.second, t, x.first);
  };
  // A custom rule has no derivative in what it closes over, so the second try moves only the start.
  for (int tries = 0; tries < 2; ++tries) {
    try {
      const Tensor change =
          jvp(slope, std::pair(y, zeros_like(direction.second)), direction).second;
      return Probe{{direction.first, detach(change)}, direction.second};
    } catch (const AutodiffError&) {
      directions_.clear();
    }
  }
  return std::nullopt;
}

Equations::Probed Equations::step_with(const Probe& probe, const Stepper& stepper, const Tensor& t,
                                       const OdePoint& start, const Tensor& h) const {
  const auto step_from = [&](const Disturbed& x) {
    const auto field = [&](const Tensor& now, const Tensor& y) {
      return shifted_by(x.second, now, y);
    };
    return stepper.step(field, t, x.first, h);
  };
  const auto [step, change] =
      jvp(step_from, Disturbed{start, zeros_like(probe.gain)}, Disturbed{probe.point, probe.gain});
  const Tensor size = maximum(largest_magnitude(change.end.y), 1);
  const Tensor shrink = 1 / size;
  const Tensor error = mean(square(change.error * shrink));
  // Where a slope is infinite, as that of a square root at zero, the probe starts again.
  const Tensor is_usable = isfinite(error + size + sum(change.end.slope));
  return {step,
          {{where(is_usable, change.end.y * shrink, probe.point.y),
            where(is_usable, change.end.slope * shrink, 0)},
           where(is_usable, probe.gain * shrink, probe.gain)},
          where(is_usable, error, 0)};
}

}  // namespace gradfuse::detail
