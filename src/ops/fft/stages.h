#pragma once

#include "ops/complex/parts.h"

/// The fast Fourier transform as slices, sums, products and concatenations. So it fuses with its
/// neighbours, and its derivatives are fast transforms too.
namespace gradfuse::detail::complex_parts {

/// The forward transform along `axis`, without any scaling. That size must not be symbolic.
Parts transform(const Parts& x, size_t axis);

/// `exp(-2 pi i k / period)` for the integers `k`, computed in `float64` and then rounded to
/// `dtype`.
Parts roots_of_unity(const Tensor& k, int64_t period, DType dtype);

/// The inverse transform is the forward one between two of these.
inline Parts swapped(const Parts& x) { return {x.im, x.re}; }

}  // namespace gradfuse::detail::complex_parts
