#pragma once

#include <array>
#include <cmath>
#include <cstddef>

/// A number and its derivatives in `N` variables: forward mode as it is written without a library.
template <size_t N>
struct Dual {
  double value;
  std::array<double, N> partials;

  Dual() = default;
  Dual(double constant) : value(constant), partials{} {}

  friend Dual operator+(const Dual& a, const Dual& b) {
    return with(a.value + b.value, [&](size_t i) { return a.partials[i] + b.partials[i]; });
  }
  friend Dual operator-(const Dual& a, const Dual& b) {
    return with(a.value - b.value, [&](size_t i) { return a.partials[i] - b.partials[i]; });
  }
  friend Dual operator*(const Dual& a, const Dual& b) {
    return with(a.value * b.value,
                [&](size_t i) { return a.partials[i] * b.value + a.value * b.partials[i]; });
  }
  friend Dual operator*(double a, const Dual& b) { return b.chain(a * b.value, a); }
  friend Dual sin(const Dual& a) { return a.chain(std::sin(a.value), std::cos(a.value)); }
  friend Dual cos(const Dual& a) { return a.chain(std::cos(a.value), -std::sin(a.value)); }

 private:
  static Dual with(double value, const auto& partial) {
    Dual result;
    result.value = value;
    for (size_t i = 0; i < N; ++i) result.partials[i] = partial(i);
    return result;
  }

  /// A function of this number, from its result and its slope here.
  Dual chain(double result, double slope) const {
    return with(result, [&](size_t i) { return slope * partials[i]; });
  }
};
