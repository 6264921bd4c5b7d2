#pragma once

#include <gradfuse/operand.h>

/// Means and sums of squares that are right wherever their result fits its dtype. Narrower floats
/// are summed in `float64`, which holds all their squares. A `float64` row is scaled instead.
namespace gradfuse::detail {

/// The mean and the spread of each row, where a row is the elements that are reduced together.
/// Every member broadcasts to the shape of the values.
struct Moments {
  /// Each value less a pivot near the mean, times `scale`, in the working dtype. The others are
  /// `float64`.
  Tensor shifted;
  /// The mean of `shifted`. In a constant row, the two are exactly equal.
  Tensor offset;
  /// A power of two that keeps the values and their squares from overflowing or underflowing. It is
  /// 1 unless that is a risk, and it has no gradient.
  Tensor scale;
  Tensor mean;
  /// The sum of the squares of `deviations()`, so it includes the square of `scale`.
  Tensor squares;

  /// Each value less the mean, times `scale`.
  Tensor deviations() const;
};

/// The moments of `x` over `axes`. `least`, if given, is a magnitude that the caller will multiply
/// by `scale` too, such as the root of an epsilon. The scale is chosen so that it does not
/// overflow.
Moments about_mean(const Tensor& x, const Axes& axes, const Tensor& least = {});
/// The same with a mean of 0.
Moments about_zero(const Tensor& x, const Axes& axes, const Tensor& least = {});

/// The sum over `axes`, divided by `divisor`, in the working dtype of `x`.
Tensor average(const Tensor& x, const Axes& axes, const Operand& divisor);

/// The square root, with a slope of 0 at 0.
Tensor root_of(const Tensor& squares);

Dim count_along(const Tensor& x, const Axes& axes);

}  // namespace gradfuse::detail
