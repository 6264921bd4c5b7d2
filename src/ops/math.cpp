#include <gradfuse/ops/elementwise.h>

#include <array>
#include <cmath>

#include "ops/catalog/operation.h"
#include "ops/complex/functions.h"
#include "ops/operands.h"
#include "ops/pointwise.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/composite.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

Tensor floating(const char* name, Prim prim, const Operand& x) {
  return operation(name, {x}, [&] {
    const Tensor value = as_floating(x);
    return is_complex(value.dtype()) ? complex_function(name, prim, value) : apply(prim, {value});
  });
}

/// For a function whose gradient rule reads its result. A 16-bit result has too few digits for
/// that, so the function is computed in `float32` and then rounded.
template <Prim Function>
Tensor with_wide_result(const char* name, const Operand& x) {
  return operation(name, {x}, [&] {
    const Tensor value = as_floating(x);
    if (is_complex(value.dtype())) return complex_function(name, Function, value);
    const auto body = [](Inputs in, Settings) {
      return cast(apply(Function, {widened(in[0])}), in[0].dtype());
    };
    return is_narrow_float(value.dtype()) ? composite(name, body, {value})
                                          : apply(Function, {value});
  });
}

Tensor to_whole(const char* name, CompositeBody body, const Operand& x) {
  return operation(name, {x}, [&] {
    const Tensor value = x.tensor();
    require_not_complex(value);
    if (value.dtype() == bool_) fail<DTypeError>("needs numbers, but got {}", type_of(value));
    return is_floating_point(value.dtype()) ? composite(name, body, {value})
                                            : apply(Prim::Alias, {value});
  });
}

/// The body of `logaddexp`. It picks the larger term with `where`, because the rules of `maximum`
/// and `abs` at a tie would give wrong higher derivatives there.
Tensor log_of_two_terms(Inputs in, Settings) {
  const Tensor first = in[0] > in[1];
  const Tensor high = widened(where(first, in[0], in[1]));
  const Tensor low = widened(where(first, in[1], in[0]));
  const Tensor gap = where(logical_and(low == high, isinf(low)), 0, low - high);
  return cast(high + log1p(exp(gap)), in[0].dtype());
}

/// The body of `hypot`. A point whose squares could overflow or underflow is scaled by a power of
/// two, which adds no rounding error.
Tensor distance_from_origin(Inputs in, Settings, const Shape&) {
  const Tensor a = widened(in[0]);
  const Tensor b = widened(in[1]);
  const bool is_double = a.dtype() == float64;
  const double limit = is_double ? 0x1p450 : 0x1p50;
  const double step = is_double ? 0x1p700 : 0x1p90;
  const Tensor size = maximum(abs(a), abs(b));
  const Tensor is_huge = size > limit;
  const Tensor is_tiny = size < 1 / limit;
  const auto scaled = [&](const Tensor& x, double if_tiny) {
    return where(is_huge, x * (1 / if_tiny), where(is_tiny, x * if_tiny, x));
  };
  const Tensor distance = scaled(sqrt(square(scaled(a, step)) + square(scaled(b, step))), 1 / step);
  return cast(where(logical_or(isinf(a), isinf(b)), HUGE_VAL, distance), in[0].dtype());
}

/// The gradients of `hypot`: each operand over the result. It cannot call `hypot`, whose definition
/// it is captured for. Scaling leaves the quotients as they are, so the point is moved to near the
/// unit circle. The root never sees the origin, where higher derivatives would be NaN.
Tensors gradients_of_distance(Inputs in, const Tensor& gradient) {
  const Tensor a = widened(in[0]);
  const Tensor b = widened(in[1]);
  const Tensor size = detach(maximum(abs(a), abs(b)));
  const Tensor at_origin = size == 0;
  const Tensor unit = where(logical_and(size > 0, isfinite(size)), size, 1);
  const Tensor x = a / unit;
  const Tensor y = b / unit;
  const Tensor radius = sqrt(where(at_origin, 1, square(x) + square(y)));
  const auto along = [&](const Tensor& side) {
    return cast(where(at_origin, 0, widened(gradient) * (side / radius)), in[0].dtype());
  };
  return {along(x), along(y)};
}

constexpr CompositeDefinition hypotenuse{"hypot", distance_from_origin, gradients_of_distance};

}  // namespace

Tensor sqrt(const Operand& x) { return floating("sqrt", Prim::Sqrt, x); }
Tensor exp(const Operand& x) { return with_wide_result<Prim::Exp>("exp", x); }
Tensor expm1(const Operand& x) { return floating("expm1", Prim::Expm1, x); }
Tensor log(const Operand& x) { return floating("log", Prim::Log, x); }
Tensor log2(const Operand& x) { return floating("log2", Prim::Log2, x); }
Tensor log1p(const Operand& x) { return floating("log1p", Prim::Log1p, x); }
Tensor sin(const Operand& x) { return floating("sin", Prim::Sin, x); }
Tensor cos(const Operand& x) { return floating("cos", Prim::Cos, x); }
Tensor tan(const Operand& x) { return floating("tan", Prim::Tan, x); }
Tensor asin(const Operand& x) { return floating("asin", Prim::Asin, x); }
Tensor acos(const Operand& x) { return floating("acos", Prim::Acos, x); }
Tensor sinh(const Operand& x) { return floating("sinh", Prim::Sinh, x); }
Tensor cosh(const Operand& x) { return floating("cosh", Prim::Cosh, x); }
Tensor tanh(const Operand& x) { return with_wide_result<Prim::Tanh>("tanh", x); }
Tensor erf(const Operand& x) { return floating("erf", Prim::Erf, x); }

Tensor rsqrt(const Operand& x) {
  return operation("rsqrt", {x}, [&] {
    const auto body = [](Inputs in, Settings) {
      return cast(1 / sqrt(widened(in[0])), in[0].dtype());
    };
    return composite("rsqrt", body, {as_floating(x)});
  });
}

Tensor atan(const Operand& x) {
  return operation("atan", {x}, [&] {
    return is_complex(promoted_dtype({&x})) ? complex_atan(x.tensor()) : atan2(x, 1);
  });
}

Tensor atan2(const Operand& y, const Operand& x) {
  return operation("atan2", {y, x},
                   [&] { return detail::apply(Prim::Atan2, floating_pair(y, x)); });
}

Tensor hypot(const Operand& a, const Operand& b) {
  return operation("hypot", {a, b}, [&] {
    const auto [first, second] = floating_pair(a, b);
    require_not_complex(first);
    return named_pointwise(hypotenuse, {first, second});
  });
}

Tensor logaddexp(const Operand& a, const Operand& b) {
  return operation("logaddexp", {a, b}, [&] {
    const auto [first, second] = floating_pair(a, b);
    return composite("logaddexp", log_of_two_terms, {first, second});
  });
}

Tensor floor(const Operand& x) {
  return to_whole("floor", [](Inputs in, Settings) { return apply(Prim::Floor, {in[0]}); }, x);
}

Tensor ceil(const Operand& x) {
  return to_whole("ceil", [](Inputs in, Settings) { return -floor(-in[0]); }, x);
}

Tensor round(const Operand& x) {
  return to_whole("round", [](Inputs in, Settings) { return apply(Prim::Round, {in[0]}); }, x);
}

}  // namespace gradfuse
