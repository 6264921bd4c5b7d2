#pragma once

#include "ops/catalog/rows/adapters.h"

namespace gradfuse::detail::catalog {

void list_unary(const auto& add) {
  add(method("neg", neg, "The negative of each element."));
  add(method("abs", abs, "The magnitude of each element."));
  add(method("sign", sign, "-1, 0 or 1 for each element."));
  add(method("square", square, "The square of each element."));
  add(method("sqrt", sqrt, "The square root of each element."));
  add(method("rsqrt", rsqrt, "1 / sqrt(x)."));
  add(method("reciprocal", reciprocal, "1 / x."));
  add(method("exp", exp, "e to the power of each element."));
  add(method("expm1", expm1, "exp(x) - 1, without its cancellation."));
  add(method("log", log, "The natural logarithm of each element."));
  add(method("log2", log2, "The logarithm to base 2 of each element."));
  add(method("log1p", log1p, "log(1 + x), without its cancellation."));
  add(method("sin", sin, "The sine of each element."));
  add(method("cos", cos, "The cosine of each element."));
  add(method("tan", tan, "The tangent of each element."));
  add(method("asin", asin, "The arcsine of each element."));
  add(method("acos", acos, "The arccosine of each element."));
  add(method("atan", atan, "The arctangent of each element."));
  add(method("sinh", sinh, "The hyperbolic sine of each element."));
  add(method("cosh", cosh, "The hyperbolic cosine of each element."));
  add(method("tanh", tanh, "The hyperbolic tangent of each element."));
  add(method("erf", erf, "The error function of each element."));
  add(method("floor", floor, "Each element, rounded down."));
  add(method("ceil", ceil, "Each element, rounded up."));
  add(method("round", round, "The nearest whole numbers. Ties go to the even one."));
  add(method("logical_not", logical_not, "Whether each element is zero."));
  add(method("bitwise_not", bitwise_not, "Each bit inverted."));
  add(method("isnan", isnan, "Whether each element is NaN."));
  add(method("isinf", isinf, "Whether each element is infinite."));
  add(method("isfinite", isfinite, "Whether each element is neither infinite nor NaN."));
  add(method("detach", detach, "The same values, through which no gradient flows."));
  add(method("contiguous", contiguous, "The same values in row-major order with no gaps."));
  add(method("relu", relu, "max(x, 0), with a gradient of 0 at 0."));
  add(method("sigmoid", sigmoid, "1 / (1 + exp(-x))."));
  add(method("silu", silu, "x * sigmoid(x)."));
  add(function("leaky_relu", leaky_relu,
               "x where it is positive, and x * negative_slope elsewhere."));
  add(function("elu", elu, "x where it is positive, and alpha * expm1(x) elsewhere."));
  add(function("gelu", gelu, "x times the probability that a normal number is below it."));
  add(function("softplus", softplus, "log(1 + exp(beta * x)) / beta, or x above the threshold."));
  add(function<3>(
      "dropout", dropout,
      "In training, zeroes each element with probability p and divides the others by 1 - p.",
      {{"p", 0.5}}));
  add(by_hand("to", converted, "The values converted to a dtype.", {{"dtype"}}));
}

void list_binary(const auto& add) {
  add(method("add", gradfuse::add, "input + other.", {{"other"}}));
  add(method("sub", sub, "input - other.", {{"other"}}));
  add(method("mul", mul, "input * other.", {{"other"}}));
  add(method("div", div, "True division: integers give float32.", {{"other"}}));
  add(method("floor_divide", floor_divide, "The quotient, rounded down.", {{"other"}}));
  add(method("remainder", remainder, "What floor_divide leaves, with the sign of other.",
             {{"other"}}));
  add(method("atan2", atan2, "The angle of the point (other, input).", {{"other"}}));
  add(method("hypot", hypot, "sqrt(input^2 + other^2), without its overflow or underflow.",
             {{"other"}}));
  add(method("logaddexp", logaddexp, "log(exp(input) + exp(other)), without its overflow.",
             {{"other"}}));
  add(method("maximum", maximum, "The larger of the two; NaN if either is.", {{"other"}}));
  add(method("minimum", minimum, "The smaller of the two; NaN if either is.", {{"other"}}));
  add(method("eq", eq, "input == other.", {{"other"}}));
  add(method("ne", ne, "input != other.", {{"other"}}));
  add(method("lt", lt, "input < other.", {{"other"}}));
  add(method("le", le, "input <= other.", {{"other"}}));
  add(method("gt", gt, "input > other.", {{"other"}}));
  add(method("ge", ge, "input >= other.", {{"other"}}));
  add(method("logical_and", logical_and, "Whether both are non-zero.", {{"other"}}));
  add(method("logical_or", logical_or, "Whether either is non-zero.", {{"other"}}));
  add(method("bitwise_and", bitwise_and, "The bits that are set in both.", {{"other"}}));
  add(method("bitwise_or", bitwise_or, "The bits that are set in either.", {{"other"}}));
  add(method("bitwise_xor", bitwise_xor, "The bits that are set in exactly one.", {{"other"}}));
  add(method("bitwise_left_shift", bitwise_left_shift,
             "input << other. A count outside the bits gives 0.", {{"other"}}));
  add(method("bitwise_right_shift", bitwise_right_shift, "input >> other, with the sign kept.",
             {{"other"}}));
  add(method("pow", pow, "The input to the power of the exponent.", {{"exponent"}}));
  add(method("masked_fill", masked_fill, "The value where the mask holds, and the input elsewhere.",
             {{"mask"}, {"value"}}));
  add(function("where", where, "input where the condition holds, and other elsewhere.",
               {{"condition"}, {"input"}, {"other"}}));
  add(method("clamp", clamped, "minimum(maximum(input, min), max).", {{"min"}, {"max"}}));
}

void list_complex(const auto& add) {
  add(function("complex", complex, "The complex numbers with these parts.", {{"real"}, {"imag"}}));
  add(function("polar", polar, "The complex numbers with these magnitudes and angles.",
               {{"abs"}, {"angle"}}));
  add(function("real", real, "The real part."));
  add(function("imag", imag, "The imaginary part, which is zero for real numbers."));
  add(method("conj", conj, "The complex conjugate."));
  add(method("angle", angle, "The angle from the positive real axis, in [-pi, pi]."));
  add(method("sgn", sgn, "x / abs(x), and 0 at 0."));
  add(method("isreal", isreal, "Whether the imaginary part is zero."));
  add(function("view_as_real", view_as_real,
               "Complex numbers as real ones, with a new last axis for the two parts."));
  add(function("view_as_complex", view_as_complex,
               "The complex numbers whose two parts lie along the last axis."));
}

void list_arithmetic(const auto& add) {
  add(method("asinh", asinh, "The inverse of sinh."));
  add(method("acosh", acosh, "The inverse of cosh."));
  add(method("atanh", atanh, "The inverse of tanh."));
  add(method("log10", log10, "The logarithm to base 10, which is exact for powers of ten."));
  add(method("exp2", exp2, "2 to the power of each element."));
  add(method("trunc", trunc, "Each element, rounded toward zero."));
  add(method("frac", frac, "x - trunc(x)."));
  add(method("deg2rad", deg2rad, "Degrees as radians."));
  add(method("rad2deg", rad2deg, "Radians as degrees."));
  add(method("signbit", signbit, "Whether each element is negative, or is -0."));
  add(method("isposinf", isposinf, "Whether each element is positive infinity."));
  add(method("isneginf", isneginf, "Whether each element is negative infinity."));
  add(method("nan_to_num", nan_to_num, "Numbers in place of NaNs and infinities."));
  add(method("copysign", copysign, "The magnitude of the first, with the sign of the second.",
             {{"other"}}));
  add(method("fmod", fmod, "What is left by a quotient that is rounded toward zero.", {{"other"}}));
  add(method("fmax", fmax, "The larger of the two; NaN only if both are.", {{"other"}}));
  add(method("fmin", fmin, "The smaller of the two; NaN only if both are.", {{"other"}}));
  add(method("nextafter", nextafter,
             "The next float after the first, in the direction of the second.", {{"other"}}));
  add(method("logical_xor", logical_xor, "Whether exactly one is non-zero.", {{"other"}}));
  add(method("clamp_min", clamp_min, "clamp with a lower bound alone.", {{"min"}}));
  add(method("clamp_max", clamp_max, "clamp with an upper bound alone.", {{"max"}}));
  add(method("lerp", lerp, "start + weight * (end - start), which is exact at both ends.",
             {{"input"}, {"end"}, {"weight"}}));
  add(method("isclose", isclose,
             "Whether the two are equal, or finite and at most atol + rtol * abs(other) apart.",
             {{"other"}}));
}

void list_gamma_functions(const auto& add) {
  add(method("lgamma", lgamma, "The logarithm of the magnitude of the gamma function."));
  add(method("digamma", digamma, "The derivative of lgamma."));
  add(by_hand("polygamma", polygamma, "The derivative of order n of digamma.", {{"n"}, {"input"}}));
  add(method("igamma", igamma, "The regularised lower incomplete gamma function.", {{"other"}}));
  add(method("igammac", igammac, "1 - igamma, without its cancellation.", {{"other"}}));
}

void list_elementary_functions(const auto& add) {
  add(method("xlogy", xlogy, "x * log(y), which is 0 where x is.", {{"other"}}));
  add(method("logit", logit, "log(x / (1 - x)), the inverse of sigmoid."));
  add(method("sinc", sinc, "sin(pi x) / (pi x), which is 1 at 0."));
}

void list_error_functions(const auto& add) {
  add(method("erfc", erfc, "1 - erf(x), without its cancellation."));
  add(method("erfinv", erfinv, "The inverse of erf."));
  add(in_module("erfcx", special::erfcx,
                "exp(x * x) * erfc(x), without its overflow and underflow."));
  add(in_module("ndtr", special::ndtr, "The probability that a normal number is below x."));
  add(in_module("log_ndtr", special::log_ndtr, "The logarithm of ndtr, without its underflow."));
  add(in_module("ndtri", special::ndtri, "The inverse of ndtr."));
  add(in_module("xlog1py", special::xlog1py, "x * log1p(y), which is 0 where x is.", {{"other"}}));
  add(in_module("i0e", special::i0e,
                "The modified Bessel function of order 0, times exp(-abs(x))."));
  add(in_module("i1e", special::i1e, "The same for order 1."));
}

void list_elementwise_rows(const auto& add) {
  list_unary(add);
  list_binary(add);
  list_complex(add);
  list_arithmetic(add);
  list_gamma_functions(add);
  list_elementary_functions(add);
  list_error_functions(add);
}

}  // namespace gradfuse::detail::catalog
