#include "ops/special/incomplete_gamma.h"

#include <cmath>
#include <numbers>

#include "ops/special/stirling.h"

namespace gradfuse::detail {

namespace {

constexpr int series_terms = 30, quadrature_nodes = 40;
/// The integrand is cut off where it has fallen to `exp` of minus this.
constexpr double quadrature_depth = 38;

/// The smaller tail, over `x^a exp(-x) / gamma(a)`.
struct GammaTail {
  Tensor is_upper, size;
  /// The derivative of `size` in `a`.
  Tensor slope;
};

GammaTail tail_by_series(const Tensor& a, const Tensor& x) {
  Tensor total = setting(x, 1), slope = setting(x, 0);
  for (int k = series_terms; k > 0; --k) {
    const Tensor inverse = 1 / (a + k);
    slope = x * inverse * (slope - total * inverse);
    total = 1 + x * inverse * total;
  }
  return {{}, total / a, (slope - total / a) / a};
}

/// The nodes and the weights of the Gauss-Legendre rule on [0, 1].
std::array<Tensor, 2> legendre_rule() {
  constexpr unsigned n = quadrature_nodes;
  const auto slope = [](double t) {
    return n * (t * std::legendre(n, t) - std::legendre(n - 1, t)) / (t * t - 1);
  };
  Tensors nodes, weights;
  for (unsigned i = 0; i < n; ++i) {
    double t = std::cos(std::numbers::pi * (i + 0.75) / (n + 0.5));
    for (int step = 0; step < 5; ++step) t -= std::legendre(n, t) / slope(t);
    nodes.push_back(constant({float64, 1}, (1 - t) / 2));
    weights.push_back(constant({float64, 1}, 1 / ((1 - t * t) * slope(t) * slope(t))));
  }
  return {joined(nodes, 0), joined(weights, 0)};
}

/// With `t = x exp(u)`, each tail is the integral of a function that falls from 1 at `u = 0`. One
/// rule serves all sizes of `a`, for which a series or a continued fraction would need ever more
/// terms.
GammaTail tail_by_quadrature(const Tensor& a, const Tensor& x) {
  const Tensor is_upper = x > a;
  const Tensor fixed = detach(x);
  const Tensor reach = quadrature_depth / fixed + sqrt(2 * quadrature_depth / fixed);
  const Tensor length =
      minimum(where(is_upper, log1p(reach), reach), quadrature_depth / abs(fixed - detach(a)));
  const auto [nodes, weights] = legendre_rule();
  const Tensor u = unsqueeze(where(is_upper, length, -length), -1) * nodes;
  const Tensor terms = weights * exp(unsqueeze(a - x, -1) * u - unsqueeze(x, -1) * (expm1(u) - u));
  return {is_upper, sum(terms, -1) * length, sum(terms * u, -1) * length};
}

GammaTail smaller_tail(const Tensor& a, const Tensor& x) {
  const Tensor is_small = logical_or(x < 1.5, logical_and(x < 5, x <= a));
  const GammaTail near = tail_by_series(a, where(is_small, x, 1));
  const GammaTail far = tail_by_quadrature(a, where(is_small, 2, x));
  return {logical_and(logical_not(is_small), far.is_upper), where(is_small, near.size, far.size),
          where(is_small, near.slope, far.slope)};
}

/// `x^a exp(-x) / gamma(a)`. For a large `a`, the leading terms of its logarithm are cancelled by
/// hand.
Tensor gamma_density_times_x(const Tensor& a, const Tensor& x) {
  const Tensor is_large = a >= stirling_start;
  const Tensor large = where(is_large, a, stirling_start), small = where(is_large, 1, a);
  const Tensor excess = (x - large) / large;
  const Tensor is_close = excess > -0.5;
  const Tensor log_ratio = where(is_close, log1p(where(is_close, excess, 0)), log(x / large));
  return exp(where(is_large,
                   large * (log_ratio - excess) + 0.5 * log(large / (2 * std::numbers::pi)) -
                       stirling_remainder(large),
                   small * log(x) - x - lgamma(small)));
}

}  // namespace

Tensor incomplete_gamma(const Tensor& a, const Tensor& x, bool upper) {
  const Tensor is_none = logical_or(x == 0, isposinf(a)), is_all = logical_or(a == 0, isposinf(x));
  const Tensor is_edge = logical_or(isposinf(a), is_all);
  const Tensor is_valid =
      logical_and(logical_and(a >= 0, x >= 0), logical_not(logical_and(is_none, is_all)));
  const Tensor own_a = where(is_edge, 1, a), own_x = where(is_edge, 1, x);
  const GammaTail tail = smaller_tail(own_a, own_x);
  // At 0, only a power has the right derivatives.
  const Tensor is_origin = own_x == 0;
  const Tensor origin = where(is_origin, own_x, 1);
  const Tensor share =
      tail.size * where(is_origin, pow(origin, own_a) * exp(-origin - lgamma(own_a)),
                        gamma_density_times_x(own_a, where(is_origin, 1, own_x)));
  const Tensor inside = where(tail.is_upper == upper, share, 1 - share);
  return where(is_valid, where(is_edge, cast(upper ? is_none : is_all, float64), inside), NAN);
}

Tensor slope_of_log_gamma_sample(const Tensor& a, const Tensor& log_sample) {
  const GammaTail tail = smaller_tail(a, exp(log_sample));
  const Tensor change = tail.size * (log_sample - digamma(a)) + tail.slope;
  return where(tail.is_upper, change, -change);
}

}  // namespace gradfuse::detail
