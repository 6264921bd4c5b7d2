#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

/// The special functions in `long double`, by slow and plain methods.
namespace exact {

using Real = long double;
inline constexpr Real pi = std::numbers::pi_v<Real>, root_two = std::numbers::sqrt2_v<Real>;

template <class T, Real (*Function)(Real, Real)>
T in(T x, T y) {
  return static_cast<T>(Function(x, y));
}

inline Real gammaln(Real x) {
  int sign = 0;
  return lgammal_r(x, &sign);
}

inline Real digamma(Real x) {
  if (x == 0) return -1 / x;
  if (x < 0) {
    const Real offset = x - std::round(x);
    return offset == 0
               ? NAN
               : digamma(1 - x) - (std::abs(offset) == 0.5L ? 0 : pi / std::tan(pi * offset));
  }
  if (x < 100) return digamma(x + 1) - 1 / x;
  const Real t = 1 / (x * x);
  return std::log(x) - 0.5L / x - t * (1 / 12.L - t * (1 / 120.L - t * (1 / 252.L - t / 240)));
}

inline Real trigamma(Real x) {
  if (x < 0)
    return std::isinf(x) ? HUGE_VAL
                         : std::pow(pi / std::sin(pi * (x - std::round(x))), 2) - trigamma(1 - x);
  if (x < 100) return trigamma(x + 1) + 1 / (x * x);
  const Real t = 1 / (x * x);
  return (1 + 0.5L / x + t * (1 / 6.L - t * (1 / 30.L - t * (1 / 42.L - t / 30)))) / x;
}

inline Real erfc(Real x) { return std::erfc(x); }

inline Real erfcx(Real x) {
  if (x < 100) return std::exp(x * x) * std::erfc(x);
  const Real t = 0.5L / (x * x);
  return (1 - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t * (1 - 9 * t))))) / (x * std::sqrt(pi));
}

inline Real ndtr(Real x) { return std::erfc(-x / root_two) / 2; }

inline Real log_ndtr(Real x) {
  return x < 0 ? std::log(erfcx(-x / root_two) / 2) - x * x / 2 : std::log1p(-ndtr(-x));
}

/// The `x` whose `erf` is `y`, where `rest` is `1 - y` with all its digits. It is Newton's method.
inline Real inverse_erf(Real y, Real rest) {
  if (rest == 0) return HUGE_VAL;
  Real x = y < 0.5L ? y : std::sqrt(-std::log(rest));
  for (int step = 0; step < 7; ++step) {
    x +=
        std::sqrt(pi) / 2 *
        (y < 0.5L ? (y - std::erf(x)) * std::exp(x * x) : std::log(std::erfc(x) / rest) * erfcx(x));
  }
  return x;
}

inline Real erfinv(Real y) { return std::copysign(inverse_erf(std::abs(y), 1 - std::abs(y)), y); }

inline Real ndtri(Real p) {
  return std::copysign(root_two * inverse_erf(std::abs(2 * p - 1), 2 * std::min(p, 1 - p)),
                       p - 0.5L);
}

/// By its series, or for a large `x` by the asymptotic one.
inline Real scaled_bessel(int order, Real x) {
  const bool is_small = x < 30;
  Real term = is_small && order == 1 ? x / 2 : 1, total = term;
  for (int k = 1; k < (is_small ? 80 : 30); ++k) {
    term *= is_small ? x * x / (4 * k * (k + order))
                     : ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x);
    total += term;
  }
  return total * (is_small ? std::exp(-x) : 1 / std::sqrt(2 * pi * x));
}

inline Real i0e(Real x) { return scaled_bessel(0, std::abs(x)); }
inline Real i1e(Real x) { return std::copysign(scaled_bessel(1, std::abs(x)), x); }

inline Real logit(Real p) {
  return p < 0.25L ? std::log(p / (1 - p)) : std::log1p((2 * p - 1) / (1 - p));
}

inline Real sinc(Real x) {
  const Real whole = std::round(x), sine = std::sin(pi * (x - whole));
  return x == 0 ? 1 : (std::fmod(whole, 2) == 0 ? sine : -sine) / (pi * x);
}

/// By its series, for the magnitudes of both, with `a` kept to where that ends soon.
inline Real lower_gamma(Real given_a, Real given_x) {
  const Real a = std::clamp<Real>(std::abs(given_a), 1e-30, 1e3), x = std::abs(given_x);
  if (x > 2 * a + 200) return 1;
  Real term = 1 / a, total = term;
  for (int k = 1; term > total * 1e-21L; ++k) total += term *= x / (a + k);
  return total * std::exp(a * std::log(x) - x - gammaln(a));
}

}  // namespace exact
