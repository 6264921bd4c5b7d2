#include "ops/complex/functions.h"

#include <numbers>

#include "ops/complex/parts.h"
#include "ops/running.h"
#include "ops/toolkit.h"

namespace gradfuse::detail {

namespace complex_parts {
namespace {

/// The divisor is first scaled to near the unit circle, so that its squares neither overflow nor
/// underflow.
Parts quotient(const Parts& a, const Parts& b) {
  const Tensor size = detach(maximum(abs(b.re), abs(b.im)));
  const Tensor unit = where(logical_and(size > 0, isfinite(size)), size, 1);
  const Parts near = b.each([&](const Tensor& part) {
    return where(isinf(size), sign(part) * isinf(part), part / unit);
  });
  const Parts turned = a * Parts{where(size == 0, 1, near.re), -near.im};
  const Tensor radius = square(near.re) + square(near.im);
  return turned.each(
      [&](const Tensor& part) { return part / radius / where(isinf(size), size, unit); });
}

/// A product that is zero if `factor` is, even where `size` has overflowed.
Tensor scaled_by(const Tensor& size, const Tensor& factor) {
  const Tensor product = size * factor;
  return with_slope_of(where(factor == 0, factor, product), product);
}

Parts exp_of(const Parts& z) { return {exp(z.re) * cos(z.im), scaled_by(exp(z.re), sin(z.im))}; }

Parts expm1_of(const Parts& z) {
  return {expm1(z.re) * cos(z.im) - 2 * square(sin(z.im * 0.5)), exp_of(z).im};
}

/// The logarithm of `x + i y`. `less_one` is `x - 1`, with all its digits.
Parts logarithm(const Tensor& x, const Tensor& less_one, const Tensor& y) {
  const Tensor is_near = logical_and(abs(less_one) < 0.5, abs(y) < 0.5);
  const Tensor d = where(is_near, less_one, 0), e = where(is_near, y, 0);
  return {where(is_near, 0.5 * log1p(d * (2 + d) + e * e), log(hypot(x, y))), atan2(y, x)};
}

Parts log_of(const Parts& z) { return logarithm(z.re, z.re - 1, z.im); }
Parts log1p_of(const Parts& z) { return logarithm(z.re + 1, z.re, z.im); }
Parts log2_of(const Parts& z) { return log_of(z) * std::numbers::log2e; }

/// The larger part of the root comes from a sum that cannot cancel, and the other from that.
Parts sqrt_of(const Parts& z) {
  const Tensor is_left = z.re < 0, is_below = signbit(z.im);
  const Tensor large = sqrt(where(is_left, -z.re, z.re) * 0.5 + hypot(z.re * 0.5, z.im * 0.5));
  const Tensor small = where(isinf(z.im), z.im, z.im / where(large == 0, 1, 2 * large));
  return {where(is_left, where(is_below, -small, small), large),
          where(is_left, where(is_below, -large, large), small)};
}

Parts sinh_of(const Parts& z) { return {sinh(z.re) * cos(z.im), scaled_by(cosh(z.re), sin(z.im))}; }
Parts cosh_of(const Parts& z) { return {cosh(z.re) * cos(z.im), scaled_by(sinh(z.re), sin(z.im))}; }

Parts tanh_of(const Parts& z) {
  const Tensor along = tanh(z.re), across = tan(z.im);
  // The square of the hyperbolic secant, from an exponential that cannot overflow.
  const Tensor decay = exp(2 * where(z.re < 0, z.re, -z.re));
  const Tensor divisor = 1 + square(along * across);
  return {along * (1 + square(across)) / divisor,
          across * (4 * decay / square(1 + decay)) / divisor};
}

// These are Kahan's formulas, which keep the sides of the branch cuts apart by the sign of a zero.

Parts asin_of(const Parts& z) {
  const Parts a = sqrt_of({1 - z.re, -z.im}), b = sqrt_of({1 + z.re, z.im});
  return {atan2(z.re, (a * b).re), asinh((a.conjugate() * b).im)};
}

Parts acos_of(const Parts& z) {
  const Parts a = sqrt_of({1 - z.re, -z.im}), b = sqrt_of({1 + z.re, z.im});
  return {2 * atan2(a.re, b.re), asinh((b.conjugate() * a).im)};
}

Parts acosh_of(const Parts& z) {
  const Parts a = sqrt_of({z.re - 1, z.im}), b = sqrt_of({z.re + 1, z.im});
  return {asinh((a.conjugate() * b).re), 2 * atan2(a.im, b.re)};
}

Parts atanh_of(const Parts& z) { return (log1p_of(z) - log1p_of({-z.re, -z.im})) * 0.5; }

Parts cos_of(const Parts& z) { return cosh_of(z.times_i()); }

/// The circular function of an odd hyperbolic one, or the reverse.
template <Parts (*Function)(const Parts&)>
Parts rotated(const Parts& z) {
  return Function(z.times_i()).over_i();
}

template <Parts (*Function)(const Parts&)>
Tensor of_one(Inputs in, Settings) {
  return Function(Parts::of(in[0])).whole();
}

Tensor modulus_of(Inputs in, Settings) { return hypot(real(in[0]), imag(in[0])); }

// const Operand& these, a real operand stays real, so that its zero imaginary part never meets an
// infinity.

Tensor product_of(Inputs in, Settings) {
  if (!is_complex(in[0].dtype())) return (Parts::of(in[1]) * in[0]).whole();
  if (!is_complex(in[1].dtype())) return (Parts::of(in[0]) * in[1]).whole();
  return (Parts::of(in[0]) * Parts::of(in[1])).whole();
}

Tensor quotient_of(Inputs in, Settings) {
  const Parts a = Parts::of(cast(in[0], to_complex(in[0].dtype())));
  if (is_complex(in[1].dtype())) return quotient(a, Parts::of(in[1])).whole();
  return a.each([&](const Tensor& part) { return part / in[1]; }).whole();
}

Tensor power_of(Inputs in, Settings) {
  const DType dtype = to_complex(in[0].dtype());
  const Tensor base = cast(in[0], dtype), exponent = cast(in[1], dtype);
  const Tensor is_zero = base == 0;
  const Tensor power = exp(exponent * log(where(is_zero, 1, base)));
  // At a base of 0, the first power alone has a slope.
  const Tensor at_zero =
      where(exponent == 1, base, where(real(exponent) > 0, 0, detach(base) + NAN));
  return where(logical_and(is_zero, exponent != 0), at_zero, power);
}

template <bool Equal>
Tensor equality_of(Inputs in, Settings) {
  const Tensor is_equal = logical_and(real(in[0]) == real(in[1]), imag(in[0]) == imag(in[1]));
  return Equal ? is_equal : logical_not(is_equal);
}

CompositeBody body_for(Prim prim) {
  constexpr std::array<std::pair<Prim, CompositeBody>, 20> bodies = {{
      {Prim::Abs, modulus_of},          {Prim::Sqrt, of_one<sqrt_of>},
      {Prim::Exp, of_one<exp_of>},      {Prim::Expm1, of_one<expm1_of>},
      {Prim::Log, of_one<log_of>},      {Prim::Log2, of_one<log2_of>},
      {Prim::Log1p, of_one<log1p_of>},  {Prim::Sin, of_one<rotated<sinh_of>>},
      {Prim::Cos, of_one<cos_of>},      {Prim::Tan, of_one<rotated<tanh_of>>},
      {Prim::Asin, of_one<asin_of>},    {Prim::Acos, of_one<acos_of>},
      {Prim::Sinh, of_one<sinh_of>},    {Prim::Cosh, of_one<cosh_of>},
      {Prim::Tanh, of_one<tanh_of>},    {Prim::Mul, product_of},
      {Prim::Div, quotient_of},         {Prim::Pow, power_of},
      {Prim::Equal, equality_of<true>}, {Prim::NotEqual, equality_of<false>},
  }};
  const auto* found = std::ranges::find(bodies, prim, &std::pair<Prim, CompositeBody>::first);
  if (found == bodies.end())
    fail<DTypeError>("needs real numbers, but got complex ones. Take real, imag or abs of them");
  return found->second;
}

}  // namespace
}  // namespace complex_parts

Tensor complex_arithmetic(Prim prim, const Operand& a, const Operand& b, DType dtype) {
  const CompositeBody body = complex_parts::body_for(prim);
  const bool keeps_reals = prim == Prim::Mul || prim == Prim::Div;
  const auto converted = [&](const Operand& x) {
    return cast(x, keeps_reals && !is_complex(promoted_dtype({&x})) ? to_real(dtype) : dtype);
  };
  std::array operands = {converted(a), converted(b)};
  broadcast(operands);
  return composite("arithmetic", body, {operands[0], operands[1]});
}

Tensor complex_function(const char* name, Prim prim, const Tensor& z) {
  return composite(name, complex_parts::body_for(prim), {z});
}

Tensor complex_atan(const Tensor& z) {
  using namespace complex_parts;
  return composite("atan", of_one<rotated<atanh_of>>, {z});
}

Tensor complex_asinh(const Tensor& z) {
  using namespace complex_parts;
  return composite("asinh", of_one<rotated<asin_of>>, {z});
}

Tensor complex_acosh(const Tensor& z) {
  return composite("acosh", complex_parts::of_one<complex_parts::acosh_of>, {z});
}

Tensor complex_atanh(const Tensor& z) {
  return composite("atanh", complex_parts::of_one<complex_parts::atanh_of>, {z});
}

Tensor complex_product(const Tensor& z, size_t axis) {
  const Tensor products = running<mul>(padded(z, axis, 1, 0, true), axis);
  return without_axes(sliced(products, axis, z.shape()[axis], 1), static_cast<int64_t>(axis));
}

Tensor complex_bilinear(const Tensor& a, const Tensor& b,
                        Tensor (*function)(const Operand&, const Operand&)) {
  const auto [a_re, a_im] = complex_parts::Parts::of(a);
  const auto [b_re, b_im] = complex_parts::Parts::of(b);
  return complex(function(a_re, b_re) - function(a_im, b_im),
                 function(a_re, b_im) + function(a_im, b_re));
}

}  // namespace gradfuse::detail
