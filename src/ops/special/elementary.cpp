#include <numbers>

#include "ops/special/polynomials.h"
#include "ops/toolkit.h"

namespace gradfuse {

using namespace detail;

namespace {

/// `x * logarithm(y)`, where `y` is replaced by `root` if `x` is 0 and the logarithm is not finite.
Tensor weighted_logarithm(const Tensor& x, const Tensor& y, double root,
                          Tensor (*logarithm)(const Operand&)) {
  const Tensor is_singular = logical_or(y <= root - 1, isinf(y));
  return x * logarithm(where(logical_and(x == 0, is_singular), root, y));
}

/// Near 0 it is a series, since the derivatives of the quotient would cancel.
Tensor cardinal_sine(const Tensor& x) {
  using std::numbers::pi;
  std::vector<double> terms(x.dtype() == float64 ? 10 : 6, 1);
  for (size_t k = 1; k < terms.size(); ++k)
    terms[k] = -terms[k - 1] * pi * pi / static_cast<double>(2 * k * (2 * k + 1));
  const Tensor is_near = abs(x) < 0.25;
  const Tensor far = where(is_near, 1, x), whole = round(far);
  const Tensor sine = sin(pi * (far - whole));
  const Tensor quotient = where(whole == 2 * floor(whole * 0.5), sine, -sine) / (pi * far);
  return where(is_near, power_series(square(where(is_near, x, 0)), terms), quotient);
}

Tensor log_odds(const Tensor& p) {
  const Tensor is_low = p < 0.25;
  const Tensor low = where(is_low, p, 0.5), high = where(is_low, 0.5, p);
  return where(is_low, log(low / (1 - low)), log1p((2 * high - 1) / (1 - high)));
}

}  // namespace

Tensor xlogy(const Operand& x, const Operand& y) {
  return operation("xlogy", {x, y}, [&] {
    const auto [a, b] = floating_pair(x, y);
    require_not_complex(a);
    return pointwise(
        "xlogy",
        [](const Tensor& weight, const Tensor& value) {
          return weighted_logarithm(weight, value, 1, log);
        },
        a, b);
  });
}

Tensor logit(const Operand& x, const LogitOptions& options) {
  return operation("logit", {x, options}, [&] {
    const Tensor value = as_real_floating(x);
    Tensor p = widened(value);
    if (const std::optional<double> eps = options.eps)
      p = where(p < *eps, *eps, where(p > 1 - *eps, 1 - *eps, p));
    return cast(
        pointwise("logit", [](const Tensor& own) { return log_odds(own); }, p), value.dtype());
  });
}

Tensor sinc(const Operand& x) {
  return operation("sinc", {x}, [&] {
    return pointwise(
        "sinc", [](const Tensor& value) { return cardinal_sine(value); }, as_real_floating(x));
  });
}

Tensor special::xlog1py(const Operand& x, const Operand& y) {
  return operation("xlog1py", {x, y}, [&] {
    const auto [a, b] = floating_pair(x, y);
    require_not_complex(a);
    return pointwise(
        "xlog1py",
        [](const Tensor& weight, const Tensor& value) {
          return weighted_logarithm(weight, value, 0, log1p);
        },
        a, b);
  });
}

}  // namespace gradfuse
