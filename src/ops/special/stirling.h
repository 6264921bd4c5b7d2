#pragma once

#include "ops/special/polynomials.h"

namespace gradfuse::detail {

/// From here on, Stirling's series reaches the precision of `float64`.
inline constexpr double stirling_start = 8;

/// The Bernoulli numbers B2, B4 and so on.
inline constexpr std::array bernoulli_numbers = {1.0 / 6,   -1.0 / 30,     1.0 / 42,
                                                 -1.0 / 30, 5.0 / 66,      -691.0 / 2730,
                                                 7.0 / 6,   -3617.0 / 510, 43867.0 / 798};

/// `lgamma(x)` less `(x - 1/2) log(x) - x + log(2 pi) / 2`.
inline Tensor stirling_remainder(const Tensor& x) {
  std::vector<double> terms(x.dtype() == float64 ? 8 : 3);
  for (size_t j = 0; j < terms.size(); ++j)
    terms[j] = bernoulli_numbers[j] / static_cast<double>((2 * j + 2) * (2 * j + 1));
  const Tensor inverse = 1 / x;
  return power_series(square(inverse), terms) * inverse;
}

}  // namespace gradfuse::detail
