#pragma once

// The functions that the sweep measures, each with its exact form and its limit in ULP.

#include <gradfuse/gradfuse.h>

#include <cmath>
#include <vector>

#include "exact.h"

namespace gf = gradfuse;
using In = const gf::Operand&;

struct Function {
  const char* name;
  double limit;
  gf::Tensor (*ours)(In, In);
  double (*for_single)(double, double);
  long double (*for_double)(long double, long double);
  /// Where terms cancel, the unit is that of this magnitude, if the result is smaller.
  double (*least)(double, double) = [](double, double) { return 0.0; };
};

template <gf::Tensor (*Ours)(In), class Exact>
Function unary(const char* name, Exact, double limit = 4) {
  const auto of_first = [](auto x, auto) { return Exact()(x); };
  return {name, limit, [](In x, In) { return Ours(x); }, of_first, of_first};
}

#define SAME_NAME(name, ...) \
  unary<gf::name>(#name, [](auto x) { return std::name(x); } __VA_OPT__(, ) __VA_ARGS__)

inline std::vector<Function> unary_functions() {
  return {SAME_NAME(exp),
          SAME_NAME(expm1),
          SAME_NAME(log),
          SAME_NAME(log2),
          SAME_NAME(log1p),
          SAME_NAME(sin),
          SAME_NAME(cos),
          SAME_NAME(tan),
          SAME_NAME(asin),
          SAME_NAME(acos),
          SAME_NAME(atan),
          SAME_NAME(sinh),
          SAME_NAME(cosh),
          SAME_NAME(tanh),
          SAME_NAME(erf),
          SAME_NAME(asinh),
          SAME_NAME(acosh),
          SAME_NAME(atanh),
          SAME_NAME(log10),
          SAME_NAME(exp2),
          SAME_NAME(trunc, 0),
          SAME_NAME(sqrt),
          SAME_NAME(floor, 0),
          SAME_NAME(ceil, 0),
          unary<gf::round>(
              "round", [](auto x) { return std::nearbyint(x); }, 0),
          unary<gf::rsqrt>("rsqrt", [](auto x) { return 1 / std::sqrt(x); }),
          unary<gf::sigmoid>("sigmoid", [](auto x) { return 1 / (1 + std::exp(-x)); })};
}

inline std::vector<Function> binary_functions() {
  const auto pow = [](auto x, auto y) { return std::pow(x, y); };
  const auto atan2 = [](auto y, auto x) { return std::atan2(y, x); };
  const auto hypot = [](auto x, auto y) { return std::hypot(x, y); };
  const auto remainder = [](auto x, auto y) {
    const auto rest = std::fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
  };
  return {{"pow", 4, gf::pow, pow, pow},
          {"atan2", 4, gf::atan2, atan2, atan2},
          {"hypot", 4, gf::hypot, hypot, hypot},
          {"nextafter", 0, gf::nextafter,
           [](double x, double y) -> double {
             return std::nextafter(static_cast<float>(x), static_cast<float>(y));
           },
           [](long double x, long double y) -> long double {
             return std::nextafter(static_cast<double>(x), static_cast<double>(y));
           }},
          {"igamma", 128,
           [](In a, In x) { return gf::igamma(gf::clamp(gf::abs(a), 1e-30, 1e3), gf::abs(x)); },
           exact::in<double, exact::lower_gamma>, exact::lower_gamma,
           [](double, double) { return 1.0; }},
          {"remainder", 0.501, gf::remainder, remainder, remainder}};
}

inline std::vector<Function> special_functions() {
  using namespace gf::special;
  const auto with = [](const char* name, double limit, gf::Tensor (*ours)(In, In), auto exact,
                       double (*least)(double, double) = Function().least) {
    using Exact = decltype(exact);
    return Function{name,
                    limit,
                    ours,
                    [](double x, double) { return static_cast<double>(Exact()(x)); },
                    [](long double x, long double) { return Exact()(x); },
                    least};
  };
#define SPECIAL(name, limit, ...)                     \
  with(                                               \
      #name, limit, [](In x, In) { return name(x); }, \
      [](long double x) { return exact::name(x); } __VA_OPT__(, ) __VA_ARGS__)
  // For a negative number, the reflection subtracts terms of about this size.
  const auto reflected = [](double x, double) { return x < 0 ? 4 + std::log1p(-x) : 0; };
  const auto one = [](double x, double) { return x < 0 ? 4 + std::log1p(-x) : 1; };
  return {SPECIAL(gammaln, 8, reflected),
          SPECIAL(digamma, 8, one),
          with(
              "polygamma", 12, [](In x, In) { return polygamma(1, x); },
              [](long double x) { return exact::trigamma(x); }),
          SPECIAL(erfc, 8),
          SPECIAL(erfcx, 8),
          SPECIAL(erfinv, 8),
          SPECIAL(ndtr, 8),
          SPECIAL(log_ndtr, 8),
          SPECIAL(ndtri, 8),
          SPECIAL(i0e, 8),
          SPECIAL(i1e, 8),
          SPECIAL(logit, 4),
          SPECIAL(sinc, 4)};
#undef SPECIAL
}
