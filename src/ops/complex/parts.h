#pragma once

#include <gradfuse/ops/elementwise.h>

#include "ops/operands.h"
#include "runtime/dispatch/apply.h"

namespace gradfuse::detail::complex_parts {

/// Complex numbers as two real tensors, for formulas of several steps.
struct Parts {
  Tensor re, im;

  static Parts of(const Tensor& z) {
    return {cast_dropping_imag(z, to_real(z.dtype())), apply(Prim::Imag, {z})};
  }
  Tensor whole() const { return combine(Prim::Complex, re, im); }

  Parts conjugate() const { return {re, -im}; }
  Parts times_i() const { return {-im, re}; }
  Parts over_i() const { return {im, -re}; }
  /// Applies a function of real tensors to each part.
  Parts each(const auto& function) const { return {function(re), function(im)}; }
};

inline Parts operator+(const Parts& a, const Parts& b) { return {a.re + b.re, a.im + b.im}; }
inline Parts operator-(const Parts& a, const Parts& b) { return {a.re - b.re, a.im - b.im}; }
inline Parts operator*(const Parts& a, const Operand& factor) {
  return {a.re * factor, a.im * factor};
}
inline Parts operator*(const Parts& a, const Parts& b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

}  // namespace gradfuse::detail::complex_parts
