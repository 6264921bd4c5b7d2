#include <numbers>

#include "ops/special/polynomials.h"
#include "ops/toolkit.h"

namespace gradfuse {

using namespace detail;

namespace {

/// `exp(factor x²)`, for a factor that is a power of two. The square's rounding error would grow
/// with it, so `x` is split into a part whose square is exact, and a small rest.
Tensor exp_of_square(const Tensor& x, double factor) {
  const double grid = x.dtype() == float64 ? 0x1p20 : 0x1p8;
  // Beyond this, the result has overflowed or underflowed in every dtype.
  const Tensor own = clamp(x, -40, 40);
  const Tensor coarse = detach(round(own * grid) * (1 / grid));
  const Tensor rest = (own - coarse) * (own + coarse) * factor;
  return exp(square(coarse) * factor) *
         power_series(rest, std::array{1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24});
}

Tensor erfcx_of_positive(const Tensor& x) {
  const Tensor finite = where(x > 0x1p60, 0x1p60, x);
  return fitted(2 * (finite / (finite + 4)) - 1, fitting::erfcx) * 0.5 / (x + 0.5);
}

Tensor scaled_erfc(const Tensor& x) {
  const Tensor tail = erfcx_of_positive(unsigned_part(x));
  return where(x < 0, 2 * exp_of_square(where(x < 0, x, 0), 1) - tail, tail);
}

Tensor complementary_erf(const Tensor& x) {
  const Tensor tail = erfcx_of_positive(unsigned_part(x)) * exp_of_square(x, -1);
  return where(x < 0, 2 - tail, tail);
}

Tensor slope_of_erfc(const Tensor& x) {
  return exp_of_square(x, -1) * (-2 * std::numbers::inv_sqrtpi);
}

/// The share of normal numbers beyond `abs(x)`, times `exp(x² / 2)`.
Tensor scaled_normal_tail(const Tensor& x) {
  return erfcx_of_positive(unsigned_part(x) * (std::numbers::sqrt2 / 2)) * 0.5;
}

Tensor normal_share(const Tensor& x) {
  const Tensor tail = scaled_normal_tail(x) * exp_of_square(x, -0.5);
  return where(x < 0, tail, 1 - tail);
}

constexpr double normal_peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

Tensor normal_density(const Tensor& x) { return exp_of_square(x, -0.5) * normal_peak; }

Tensor log_normal_share(const Tensor& x) {
  const Tensor scaled = scaled_normal_tail(x), tail = scaled * exp_of_square(x, -0.5);
  // One logarithm serves both sides. On the right, a correction restores what `1 - tail` has lost.
  const Tensor rounded = 1 - tail;
  return -(where(x < 0, x * (x * 0.5), (rounded - 1 + tail) / rounded) -
           log(where(x < 0, scaled, rounded)));
}

Tensor slope_of_log_normal_share(const Tensor& x) {
  const Tensor right = where(x < 0, 0, x);
  return where(x < 0, normal_peak / scaled_normal_tail(where(x < 0, x, 0)),
               normal_density(right) / normal_share(right));
}

/// `erfinv(y) / y`, from `w = -log(1 - y²)`, in which it is nearly a square root.
Tensor erfinv_factor(const Tensor& w) {
  const Tensor is_central = w < fitting::erfinv_centre.high;
  const Tensor far = where(is_central, fitting::erfinv_centre.high, w);
  const Tensor u = log(far);
  const Tensor tail = where(u < fitting::erfinv_tail.high, fitted(u, fitting::erfinv_tail),
                            fitted(u, fitting::erfinv_far));
  const Tensor factor =
      where(is_central, fitted(where(is_central, w, 0), fitting::erfinv_centre), tail * sqrt(far));
  return where(isposinf(w), w, factor);
}

Tensor inverse_erf(const Tensor& y) { return y * erfinv_factor(-log((1 - y) * (1 + y))); }
Tensor slope_of_erfinv(const Tensor& y) {
  return exp(square(inverse_erf(y))) * (0.5 / std::numbers::inv_sqrtpi);
}

Tensor normal_quantile(const Tensor& p) {
  return (2 * p - 1) * std::numbers::sqrt2 * erfinv_factor(-log(4 * p * (1 - p)));
}
Tensor slope_of_quantile(const Tensor& p) { return 1 / normal_density(normal_quantile(p)); }

constexpr CompositeDefinition erfc_function{"erfc", special_body<complementary_erf>,
                                            special_rule<slope_of_erfc>};
constexpr CompositeDefinition erfinv_function{"erfinv", special_body<inverse_erf>,
                                              special_rule<slope_of_erfinv>};
constexpr CompositeDefinition ndtr_function{"ndtr", special_body<normal_share>,
                                            special_rule<normal_density>};
constexpr CompositeDefinition log_ndtr_function{"log_ndtr", special_body<log_normal_share>,
                                                special_rule<slope_of_log_normal_share>};
constexpr CompositeDefinition ndtri_function{"ndtri", special_body<normal_quantile>,
                                             special_rule<slope_of_quantile>};

}  // namespace

Tensor erfc(const Operand& x) {
  return operation("erfc", {x},
                   [&] { return named_pointwise(erfc_function, {as_real_floating(x)}); });
}

Tensor erfinv(const Operand& x) {
  return operation("erfinv", {x},
                   [&] { return named_pointwise(erfinv_function, {as_real_floating(x)}); });
}

namespace special {

Tensor erfcx(const Operand& x) {
  return operation("erfcx", {x}, [&] {
    return pointwise(
        "erfcx", [](const Tensor& value) { return scaled_erfc(value); }, as_real_floating(x));
  });
}

Tensor ndtr(const Operand& x) {
  return operation("ndtr", {x},
                   [&] { return named_pointwise(ndtr_function, {as_real_floating(x)}); });
}

Tensor log_ndtr(const Operand& x) {
  return operation("log_ndtr", {x},
                   [&] { return named_pointwise(log_ndtr_function, {as_real_floating(x)}); });
}

Tensor ndtri(const Operand& x) {
  return operation("ndtri", {x},
                   [&] { return named_pointwise(ndtri_function, {as_real_floating(x)}); });
}

}  // namespace special

}  // namespace gradfuse
