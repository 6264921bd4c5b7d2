#include <numbers>

#include "ops/complex/functions.h"
#include "ops/toolkit.h"

namespace gradfuse {

using namespace detail;

namespace {

/// An odd function, from its values for positive numbers. Unlike `abs`, this has a slope at 0.
Tensor odd(const Tensor& x, const auto& function) {
  const Tensor is_negative = signbit(x);
  const Tensor y = function(where(is_negative, -x, x));
  return where(is_negative, -y, y);
}

/// From here on, 1 is lost beside a square, and `asinh` and `acosh` are both `log(2 x)`.
constexpr double far_from_one = 0x1p28;

Tensor log_of_twice(const Tensor& x, const auto& nearer) {
  const Tensor is_far = x > far_from_one;
  return log1p(where(is_far, x - 1, nearer(where(is_far, 2, x)))) +
         where(is_far, std::numbers::ln2, setting(x, 0));
}

Tensor inverse_sinh(const Tensor& x) {
  return odd(x, [](const Tensor& size) {
    return log_of_twice(size,
                        [](const Tensor& t) { return t + square(t) / (1 + sqrt(1 + square(t))); });
  });
}

Tensor inverse_cosh(const Tensor& x) {
  return log_of_twice(x, [](const Tensor& t) { return t - 1 + sqrt(t - 1) * sqrt(t + 1); });
}

Tensor inverse_tanh(const Tensor& x) {
  return odd(x, [](const Tensor& size) { return 0.5 * log1p(2 * size / (1 - size)); });
}

template <Tensor (*Real)(const Tensor&)>
Tensor real_or_complex(const char* name, const Operand& x, Tensor (*of_complex)(const Tensor&)) {
  const Tensor value = as_floating(x);
  return is_complex(value.dtype())
             ? of_complex(value)
             : pointwise(name, [](const Tensor& own) { return Real(own); }, value);
}

/// A result within a rounding of a whole number becomes that, so powers of ten are exact.
Tensor common_logarithm(const Tensor& x) {
  if (is_complex(x.dtype())) return log(x) * std::numbers::log10e;
  const Tensor y = log(x) * std::numbers::log10e;
  const Tensor whole = round(y);
  return with_slope_of(where(abs(y - whole) <= abs(whole) * finfo(x.dtype()).eps, whole, y), y);
}

/// Adds a little over half a unit in the last place, which rounds to a whole one. Numbers whose
/// step would be subnormal are scaled first.
Tensor next_float(const Tensor& x, const Tensor& toward) {
  const FloatInfo limits = finfo(x.dtype());
  const Tensor wide = cast(detach(x), float64), goal = cast(toward, float64);
  const Tensor size = abs(wide), direction = sign(goal - wide);
  const double gap = limits.smallest_normal * limits.eps;
  const Tensor scale = where(size < 0x1p-900, 0x1p200, constant({float64}, 1.0));
  const Tensor step = size * scale * (limits.eps / 2 * (1 + limits.eps));
  const Tensor moved = where(size < 2 * limits.smallest_normal, wide + direction * gap,
                             (wide * scale + direction * step) / scale);
  const Tensor next =
      where(isinf(wide), sign(wide) * limits.max, where(moved == 0, wide * 0, moved));
  return with_slope_of(cast(where(logical_or(wide == goal, isnan(goal)), goal, next), x.dtype()),
                       x);
}

Tensor ignoring_nan(const Operand& a, const Operand& b, bool larger) {
  const Tensor is_first = logical_or(larger ? a >= b : a <= b, isnan(b));
  return where(is_first, a, b);
}

}  // namespace

Tensor asinh(const Operand& x) {
  return operation("asinh", {x},
                   [&] { return real_or_complex<inverse_sinh>("asinh", x, complex_asinh); });
}

Tensor acosh(const Operand& x) {
  return operation("acosh", {x},
                   [&] { return real_or_complex<inverse_cosh>("acosh", x, complex_acosh); });
}

Tensor atanh(const Operand& x) {
  return operation("atanh", {x},
                   [&] { return real_or_complex<inverse_tanh>("atanh", x, complex_atanh); });
}

Tensor log10(const Operand& x) {
  return operation("log10", {x}, [&] {
    return pointwise(
        "log10", [](const Tensor& value) { return common_logarithm(value); }, as_floating(x));
  });
}

Tensor exp2(const Operand& x) {
  return operation("exp2", {x}, [&] { return pow(2, as_floating(x)); });
}

Tensor trunc(const Operand& x) {
  return operation("trunc", {x}, [&] {
    return pointwise(
        "trunc", [](const Tensor& value) { return where(value < 0, ceil(value), floor(value)); },
        x.tensor());
  });
}

Tensor frac(const Operand& x) {
  return operation("frac", {x}, [&] {
    return pointwise(
        "frac", [](const Tensor& value) { return value - trunc(value); }, floats_in(x));
  });
}

Tensor deg2rad(const Operand& x) {
  return operation("deg2rad", {x}, [&] { return as_real_floating(x) * (std::numbers::pi / 180); });
}

Tensor rad2deg(const Operand& x) {
  return operation("rad2deg", {x}, [&] { return as_real_floating(x) * (180 / std::numbers::pi); });
}

Tensor signbit(const Operand& x) {
  return operation("signbit", {x}, [&] {
    return pointwise(
        "signbit",
        [](const Tensor& value) { return where(value == 0, 1 / detach(value), value) < 0; },
        as_real_floating(x));
  });
}

Tensor isposinf(const Operand& x) {
  return operation("isposinf", {x}, [&] { return as_real_floating(x) == HUGE_VAL; });
}

Tensor isneginf(const Operand& x) {
  return operation("isneginf", {x}, [&] { return as_real_floating(x) == -HUGE_VAL; });
}

Tensor nan_to_num(const Operand& x, const NanToNumOptions& given) {
  const NanToNumOptions options = with_variables_read(given);
  return operation("nan_to_num", {x, options}, [&] {
    const Tensor value = x.tensor();
    if (!is_inexact(value.dtype())) return apply(Prim::Alias, {value});
    const FloatInfo limits = finfo(value.dtype());
    return on_each_part(value, [&](const Tensor& part) {
      return pointwise(
          "nan_to_num",
          [](const Tensor& own, const Tensor& nan, const Tensor& high, const Tensor& low) {
            return where(isnan(own), nan, where(isinf(own), where(own > 0, high, low), own));
          },
          part, setting(part, "nan", options.nan),
          setting(part, "posinf", options.posinf.value_or(limits.max)),
          setting(part, "neginf", options.neginf.value_or(limits.min)));
    });
  });
}

Tensor copysign(const Operand& a, const Operand& b) {
  return operation("copysign", {a, b}, [&] {
    const auto [size, model] = floating_pair(a, b);
    require_not_complex(size);
    return pointwise(
        "copysign",
        [](const Tensor& x, const Tensor& y) { return where(signbit(y), -abs(x), abs(x)); }, size,
        model);
  });
}

Tensor fmod(const Operand& a, const Operand& b) {
  return operation("fmod", {a, b}, [&] {
    if (!is_inexact(promoted_dtype({&a, &b}))) {
      const Tensor rest = remainder(a, b);
      return where(logical_and(rest != 0, (a < 0) != (b < 0)), rest - b, rest);
    }
    const auto [dividend, divisor] = floating_pair(a, b);
    return pointwise(
        "fmod",
        [](const Tensor& x, const Tensor& y) {
          return odd(x, [&](const Tensor& size) { return remainder(size, abs(y)); });
        },
        dividend, divisor);
  });
}

Tensor fmax(const Operand& a, const Operand& b) {
  return operation("fmax", {a, b}, [&] { return ignoring_nan(a, b, /*larger=*/true); });
}

Tensor fmin(const Operand& a, const Operand& b) {
  return operation("fmin", {a, b}, [&] { return ignoring_nan(a, b, /*larger=*/false); });
}

Tensor nextafter(const Operand& a, const Operand& b) {
  return operation("nextafter", {a, b}, [&] {
    const auto [from, toward] = floating_pair(a, b);
    require_not_complex(from);
    return composite("nextafter", [](Inputs in, Settings) { return next_float(in[0], in[1]); },
                     {from, toward});
  });
}

Tensor logical_xor(const Operand& a, const Operand& b) {
  return operation("logical_xor", {a, b}, [&] { return cast(a, bool_) != cast(b, bool_); });
}

Tensor clamp_min(const Operand& x, const Operand& min) {
  return operation("clamp_min", {x, min}, [&] { return clamp(x, {.min = min}); });
}

Tensor clamp_max(const Operand& x, const Operand& max) {
  return operation("clamp_max", {x, max}, [&] { return clamp(x, {.max = max}); });
}

Tensor lerp(const Operand& start, const Operand& end, const Operand& weight) {
  return operation("lerp", {start, end, weight}, [&] {
    const DType dtype = at_least_float(promoted_dtype({&start, &end, &weight}));
    const auto formula = [](const Tensor& a, const Tensor& b, const Tensor& share) {
      return where(abs(share) < 0.5, a + share * (b - a), b - (1 - share) * (b - a));
    };
    return pointwise("lerp", formula, cast(start, dtype), cast(end, dtype), cast(weight, dtype));
  });
}

Tensor isclose(const Operand& a, const Operand& b, const CloseOptions& options) {
  return operation("isclose", {a, b, options}, [&] {
    if (!(options.rtol >= 0) || !(options.atol >= 0))
      fail("rtol and atol must not be negative, but got {} and {}", options.rtol, options.atol);
    const DType promoted = promoted_dtype({&a, &b});
    const DType dtype = is_inexact(promoted) ? promoted : float64;
    const DType wide = working_dtype(to_real(dtype));
    const auto formula = [](const Tensor& x, const Tensor& y, const Tensor& relative,
                            const Tensor& absolute, const Tensor& nans) {
      const Tensor gap = abs(x - y);
      const Tensor is_near = logical_and(isfinite(gap), gap <= absolute + relative * abs(y));
      return logical_or(logical_or(x == y, is_near),
                        logical_and(nans, logical_and(isnan(x), isnan(y))));
    };
    return pointwise("isclose", formula, cast(a, dtype), cast(b, dtype),
                     constant({wide}, options.rtol), constant({wide}, options.atol),
                     constant({bool_}, options.equal_nan));
  });
}

bool allclose(const Operand& a, const Operand& b, const CloseOptions& options) {
  return all(isclose(a, b, options)).item<bool>();
}

bool equal(const Operand& a, const Operand& b) {
  return a.tensor().shape() == b.tensor().shape() && all(a == b).item<bool>();
}

}  // namespace gradfuse
