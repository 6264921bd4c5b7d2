#include <gradfuse/activations.h>
#include <gradfuse/elementwise.h>

#include <array>
#include <cmath>

#include "core/number.h"
#include "ops/operands.h"
#include "runtime/apply.h"
#include "runtime/composite.h"

namespace gradfuse {

using namespace detail;

namespace {

Tensor combine(Prim prim, Tensor a, Tensor b) {
  std::array operands = {std::move(a), std::move(b)};
  broadcast(operands);
  return detail::apply(prim, operands);
}

void refuse_bool(DType dtype, std::string_view advice) {
  if (dtype == bool_) fail<DTypeError>("needs numbers, but got bool. {}", advice);
}

template <Prim Operation>
Tensor with_wide_number(std::span<const Tensor> in, std::span<const int64_t>) {
  return cast(combine(Operation, cast(in[0], float32), cast(in[1], float32)),
              in[0].dtype() == float32 ? in[1].dtype() : in[0].dtype());
}

template <Prim Operation>
Tensor arithmetic(const Operand& a, const Operand& b, DType dtype) {
  if (itemsize(dtype) != 2 || (tensor_in(a) && tensor_in(b))) {
    return combine(Operation, cast(a, dtype), cast(b, dtype));
  }
  // A 16-bit float may not hold the number, though it holds the result.
  const auto prepared = [&](const Operand& x) { return cast(x, tensor_in(x) ? dtype : float32); };
  return composite("arithmetic", with_wide_number<Operation>, {prepared(a), prepared(b)});
}

/// On bools, `prim` is `logical`.
Tensor extreme(const char* name, Prim prim, Prim logical, const Operand& a, const Operand& b) {
  const OpScope op(name, a);
  const DType dtype = promoted_dtype({&a, &b});
  return combine(dtype == bool_ ? logical : prim, cast_checked(a, dtype), cast_checked(b, dtype));
}

Tensor compare(const char* name, Prim prim, const Operand& a, const Operand& b) {
  const OpScope op(name, a);
  DType dtype = promote_types(promoted_dtype({&a, &b}), uint8);
  for (const Operand* operand : {&a, &b}) {
    // A number outside the dtype still compares rightly in a wider one.
    const std::optional<Number> number = number_in(*operand);
    const bool may_not_fit = number ? !fits(*number, dtype) : !tensor_in(*operand);
    if (may_not_fit) dtype = promote_types(dtype, int64);
  }
  return combine(prim, cast(a, dtype), cast(b, dtype));
}

Tensor floating(const char* name, Prim prim, const Operand& x) {
  const OpScope op(name, x);
  return apply(prim, {as_floating(x)});
}

Tensor numeric(const char* name, Prim prim, const Operand& x) {
  const OpScope op(name, x);
  const Tensor value = x.tensor();
  refuse_bool(value.dtype(), "Convert it with to(), or use logical_not");
  return apply(prim, {value});
}

Tensor logical(const char* name, Prim prim, const Operand& a, const Operand& b) {
  const OpScope op(name, a);
  return combine(prim, cast(a, bool_), cast(b, bool_));
}

using Binary = Tensor (*)(const Operand&, const Operand&);

/// The left side of an operator has no place in the source but that of the right side.
Tensor compound(Binary operation, const Tensor& a, const Operand& b) {
  return operation(Operand(a, Access::state(b).where), b);
}

void compound_assign(Binary operation, const Variable& a, const Operand& b) {
  const Tensor result = compound(operation, a.value(), b);
  a.assign(Operand(result, Access::state(b).where));
}

}  // namespace

Tensor add(const Operand& a, const Operand& b) {
  const OpScope op("add", a);
  const DType dtype = promoted_dtype({&a, &b});
  return dtype == bool_ ? logical_or(a, b) : arithmetic<Prim::Add>(a, b, dtype);
}

Tensor mul(const Operand& a, const Operand& b) {
  const OpScope op("mul", a);
  const DType dtype = promoted_dtype({&a, &b});
  return dtype == bool_ ? logical_and(a, b) : arithmetic<Prim::Mul>(a, b, dtype);
}

Tensor maximum(const Operand& a, const Operand& b) {
  return extreme("maximum", Prim::Maximum, Prim::Or, a, b);
}

Tensor minimum(const Operand& a, const Operand& b) {
  return extreme("minimum", Prim::Minimum, Prim::And, a, b);
}

Tensor sub(const Operand& a, const Operand& b) {
  const OpScope op("sub", a);
  const DType dtype = promoted_dtype({&a, &b});
  refuse_bool(dtype, "Convert it with to(), or use ne");
  return arithmetic<Prim::Sub>(a, b, dtype);
}

Tensor div(const Operand& a, const Operand& b) {
  const OpScope op("div", a);
  return arithmetic<Prim::Div>(a, b, at_least_float(promoted_dtype({&a, &b})));
}

Tensor neg(const Operand& x) { return numeric("neg", Prim::Neg, x); }
Tensor abs(const Operand& x) { return numeric("abs", Prim::Abs, x); }
Tensor relu(const Operand& x) { return numeric("relu", Prim::Relu, x); }
Tensor sqrt(const Operand& x) { return floating("sqrt", Prim::Sqrt, x); }
Tensor exp(const Operand& x) { return floating("exp", Prim::Exp, x); }
Tensor log(const Operand& x) { return floating("log", Prim::Log, x); }
Tensor tanh(const Operand& x) { return floating("tanh", Prim::Tanh, x); }

Tensor rsqrt(const Operand& x) {
  const OpScope op("rsqrt", x);
  const auto body = [](std::span<const Tensor> in, std::span<const int64_t>) {
    return cast(1 / sqrt(widened(in[0])), in[0].dtype());
  };
  return composite("rsqrt", body, {as_floating(x)});
}

Tensor reciprocal(const Operand& x) {
  const OpScope op("reciprocal", x);
  return 1 / as_floating(x);
}

Tensor sign(const Operand& x) {
  const OpScope op("sign", x);
  const Tensor value = x.tensor();
  if (value.dtype() == bool_) return apply(Prim::Alias, {value});
  // The branch that is never taken gives the gradient, which is zero and not absent.
  return where(false, value, cast(value > 0, value.dtype()) - cast(value < 0, value.dtype()));
}

Tensor square(const Operand& x) {
  const OpScope op("square", x);
  const Tensor value = x.tensor();
  const Tensor number = value.dtype() == bool_ ? cast(value, int64) : value;
  return number * number;
}

Tensor eq(const Operand& a, const Operand& b) { return compare("eq", Prim::Equal, a, b); }
Tensor ne(const Operand& a, const Operand& b) { return compare("ne", Prim::NotEqual, a, b); }
Tensor lt(const Operand& a, const Operand& b) { return compare("lt", Prim::Less, a, b); }
Tensor le(const Operand& a, const Operand& b) { return compare("le", Prim::LessEqual, a, b); }
Tensor gt(const Operand& a, const Operand& b) { return compare("gt", Prim::Less, b, a); }
Tensor ge(const Operand& a, const Operand& b) { return compare("ge", Prim::LessEqual, b, a); }
Tensor isnan(const Operand& x) { return compare("isnan", Prim::NotEqual, x, x); }

Tensor isinf(const Operand& x) {
  const OpScope op("isinf", x);
  return abs(as_floating(x)) == HUGE_VAL;
}

Tensor isfinite(const Operand& x) {
  const OpScope op("isfinite", x);
  return abs(as_floating(x)) < HUGE_VAL;
}

Tensor masked_fill(const Operand& x, const Operand& mask, const Operand& value) {
  const OpScope op("masked_fill", x);
  const Tensor kept = x.tensor();
  const Tensor fill = cast_checked(value, kept.dtype());
  if (fill.dim() != 0)
    fail<ShapeError>("the value must be a number or a 0-d tensor, but got {}", type_of(fill));
  return where(mask, fill, kept);
}

Tensor logical_and(const Operand& a, const Operand& b) {
  return logical("logical_and", Prim::And, a, b);
}

Tensor logical_or(const Operand& a, const Operand& b) {
  return logical("logical_or", Prim::Or, a, b);
}

Tensor logical_not(const Operand& x) {
  const OpScope op("logical_not", x);
  return apply(Prim::Not, {cast(x, bool_)});
}

Tensor where(const Operand& condition, const Operand& a, const Operand& b) {
  const OpScope op("where", condition);
  const DType dtype = promoted_dtype({&a, &b});
  std::array operands = {condition.tensor(), cast_checked(a, dtype), cast_checked(b, dtype)};
  if (operands[0].dtype() != bool_) {
    fail<DTypeError>("the condition must be bool, but got {}", type_of(operands[0]));
  }
  broadcast(operands);
  return detail::apply(Prim::Where, operands);
}

Tensor detach(const Operand& x) {
  const OpScope op("detach", x);
  return apply(Prim::Detach, {x.tensor()});
}

Tensor Tensor::to(DType dtype, Location where) const {
  const OpScope op("to", where);
  return this->dtype() == dtype ? apply(Prim::Alias, {*this}) : cast(*this, dtype);
}

Tensor& operator+=(Tensor& a, const Operand& b) { return a = compound(add, a, b); }
Tensor& operator-=(Tensor& a, const Operand& b) { return a = compound(sub, a, b); }
Tensor& operator*=(Tensor& a, const Operand& b) { return a = compound(mul, a, b); }
Tensor& operator/=(Tensor& a, const Operand& b) { return a = compound(div, a, b); }

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): as for any compound assignment.
const Variable& operator+=(const Variable& a, const Operand& b) {
  compound_assign(add, a, b);
  return a;
}
const Variable& operator-=(const Variable& a, const Operand& b) {
  compound_assign(sub, a, b);
  return a;
}
const Variable& operator*=(const Variable& a, const Operand& b) {
  compound_assign(mul, a, b);
  return a;
}
const Variable& operator/=(const Variable& a, const Operand& b) {
  compound_assign(div, a, b);
  return a;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

}  // namespace gradfuse
