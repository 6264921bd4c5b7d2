#include <gradfuse/ops/elementwise.h>

#include <array>

#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/composite.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

Tensor floating(const char* name, Prim prim, const Operand& x) {
  return operation(name, {x}, [&] { return apply(prim, {as_floating(x)}); });
}

/// For a function whose gradient rule reads its result. A 16-bit result has too few digits for
/// that, so the function is computed in `float32` and then rounded.
template <Prim Function>
Tensor with_wide_result(const char* name, const Operand& x) {
  return operation(name, {x}, [&] {
    const Tensor value = as_floating(x);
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
    if (value.dtype() == bool_) fail<DTypeError>("needs numbers, but got {}", type_of(value));
    return is_floating_point(value.dtype()) ? composite(name, body, {value})
                                            : apply(Prim::Alias, {value});
  });
}

std::array<Tensor, 2> floating_pair(const Operand& a, const Operand& b) {
  const DType dtype = at_least_float(promoted_dtype({&a, &b}));
  std::array pair = {cast(a, dtype), cast(b, dtype)};
  broadcast(pair);
  return pair;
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

}  // namespace

Tensor sqrt(const Operand& x) { return floating("sqrt", Prim::Sqrt, x); }
Tensor exp(const Operand& x) { return with_wide_result<Prim::Exp>("exp", x); }
Tensor expm1(const Operand& x) { return floating("expm1", Prim::Expm1, x); }
Tensor log(const Operand& x) { return floating("log", Prim::Log, x); }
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
  return operation("atan", {x}, [&] { return atan2(x, 1); });
}

Tensor atan2(const Operand& y, const Operand& x) {
  return operation("atan2", {y, x},
                   [&] { return detail::apply(Prim::Atan2, floating_pair(y, x)); });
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
