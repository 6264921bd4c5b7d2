#pragma once

#include <span>

#include "ops/special/coefficients.h"
#include "ops/toolkit.h"

/// What the special functions share. Each formula gives a harmless argument to the branches that it
/// does not take, since their infinite slopes would make a NaN.
namespace gradfuse::detail {

/// By Horner's rule. The coefficients start at the constant term.
inline Tensor power_series(const Tensor& x, std::span<const double> coefficients) {
  Tensor total = setting(x, coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) total = total * x + coefficients[i];
  return total;
}

/// The fit for the dtype of `x`, which is `float32` or `float64`.
template <size_t Single, size_t Double>
Tensor fitted(const Tensor& x, const fitting::Fit<Single, Double>& fit) {
  const double middle = (fit.low + fit.high) / 2, stretch = 2 / (fit.high - fit.low);
  const Tensor t = (middle == 0 ? x : x - middle) * stretch;
  return x.dtype() == float64 ? power_series(t, fit.in_float64) : power_series(t, fit.in_float32);
}

/// `abs(x)`, but with a slope of 1 at 0, as a formula for both signs needs.
inline Tensor unsigned_part(const Tensor& x) { return where(x < 0, -x, x); }

/// The body of a named composite of one input.
template <Tensor (*Function)(const Tensor&)>
Tensor special_body(Inputs in, Settings, const Shape&) {
  return cast(Function(widened(in[0])), in[0].dtype());
}

/// Its rule, from its derivative.
template <Tensor (*Slope)(const Tensor&)>
Tensors special_rule(Inputs in, const Tensor& gradient) {
  return {cast(widened(gradient) * Slope(widened(in[0])), in[0].dtype())};
}

}  // namespace gradfuse::detail
