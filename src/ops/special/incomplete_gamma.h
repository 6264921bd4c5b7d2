#pragma once

#include <gradfuse/tensor.h>

namespace gradfuse::detail {

/// The regularised incomplete gamma function, the lower or the upper one, for `float64`.
Tensor incomplete_gamma(const Tensor& a, const Tensor& x, bool upper);

/// How the logarithm of a sample of the gamma distribution moves with the concentration `a`, while
/// its quantile stays.
Tensor slope_of_log_gamma_sample(const Tensor& a, const Tensor& log_sample);

}  // namespace gradfuse::detail
