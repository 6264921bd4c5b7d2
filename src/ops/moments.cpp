#include "ops/moments.h"

#include <gradfuse/ops/activations.h>
#include <gradfuse/ops/elementwise.h>

#include <utility>

#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {
namespace {

Tensor of_each_row(Prim reduction, const Tensor& x, const Axes& axes) {
  return keep_axes(apply(reduction, {x}, attr::Reduce{axes}), x.shape(), axes, true);
}

Tensor sum_of_squares(const Tensor& x, const Axes& axes) {
  return of_each_row(Prim::Sum, square(cast(x, float64)), axes);
}

Tensor peak_of(const Tensor& x, const Axes& axes) {
  return of_each_row(Prim::Max, abs(detach(x)), axes);
}

/// A power of two that brings a row's largest magnitude within [2^-400, 2^400]. In that range, the
/// square of its last digit does not underflow, and a sum of 2^64 squares does not overflow. The
/// scale never takes a row across 1, so a gradient that is divided by it fits whenever the gradient
/// times the row does.
Tensor scale_for(const Tensor& peak, const Tensor& least) {
  const Tensor size = least.defined() ? maximum(peak, cast(detach(least), float64)) : peak;
  Tensor scale = constant({float64}, 1.0);
  for (const auto& [limit, step] : {std::pair(0x1p400, 0x1p400), {0x1p800, 0x1p700}})
    scale = where(size > limit, 1 / step, where(size < 1 / limit, step, scale));
  return scale;
}

}  // namespace

Dim count_along(const Tensor& x, const Axes& axes) {
  Dim count = 1;
  for (const int64_t axis : axes) count *= x.size(axis);
  return count;
}

Tensor Moments::deviations() const { return cast(shifted, float64) - offset; }

Moments about_mean(const Tensor& x, const Axes& axes, const Tensor& least) {
  const Dim count = count_along(x, axes);
  const Tensor rough = of_each_row(Prim::Sum, cast(x, float64), axes) / count;
  const auto squares_about = [&](const Tensor& shifted, const Tensor& offset) {
    return relu(sum_of_squares(shifted, axes) - square(offset) * count);
  };
  if (x.dtype() != float64) {
    const Tensor pivot = cast(detach(rough), float32);
    const Tensor half = where(abs(pivot) > 0x1p100, 0.5, constant({float32}, 1.0));
    const Tensor shifted = widened(x) * half - pivot * half;
    const Tensor offset = (rough - pivot) * half;
    return {shifted, offset, cast(half, float64), rough, squares_about(shifted, offset)};
  }

  // For `float64` there is no wider dtype, so `rough` has been rounded and may have overflowed. It
  // serves only as a pivot, clamped to the row's range.
  const Tensor peak = peak_of(x, axes);
  const Tensor scale = scale_for(peak, least);
  const Tensor pivot = detach(where(isnan(rough), 0, minimum(maximum(rough, -peak), peak)));
  const Tensor shifted = x * scale - pivot * scale;
  const Tensor offset = of_each_row(Prim::Sum, shifted, axes) / count;
  const Tensor squares = squares_about(shifted, offset);
  return {shifted, offset, where(squares == 0, 1, scale), pivot + offset / scale, squares};
}

Moments about_zero(const Tensor& x, const Axes& axes, const Tensor& least) {
  const bool scales = x.dtype() == float64;
  const Tensor scale = scales ? scale_for(peak_of(x, axes), least) : constant({float64}, 1.0);
  const Tensor shifted = scales ? x * scale : widened(x);
  const Tensor zero = constant({float64}, 0.0);
  return {shifted, zero, scale, zero, sum_of_squares(shifted, axes)};
}

Tensor average(const Tensor& x, const Axes& axes, const Operand& divisor) {
  const auto quotient = [&](const Tensor& terms) {
    return apply(Prim::Sum, {terms}, attr::Reduce{axes}) / divisor;
  };
  const Tensor plain = quotient(widened(x));
  if (x.dtype() != float64)
    return with_slope_of(cast(quotient(cast(x, float64)), plain.dtype()), plain);
  return with_slope_of(where(isfinite(plain), plain, quotient(x * 0x1p-64) * 0x1p64), plain);
}

Tensor root_of(const Tensor& squares) {
  const Tensor zero = squares == 0;
  return where(zero, 0, sqrt(where(zero, 1, squares)));
}

}  // namespace gradfuse::detail
