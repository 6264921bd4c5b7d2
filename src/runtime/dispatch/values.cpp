#include "runtime/dispatch/values.h"

#include "core/number.h"
#include "core/sizes/symbolic.h"
#include "core/sizes/symbolic_real.h"
#include "runtime/dispatch/apply.h"

namespace gradfuse {
namespace detail {
namespace {

/// A size as a 0-d tensor. Its constant term gets a node of its own, so that `100 + n` in one call
/// and `132 + n` in the next differ only in a constant, and can share a script.
Tensor size_as_tensor(const Dim& size) {
  const int64_t offset = size.is_symbolic() ? constant_term(size) : 0;
  const Tensor rest = apply(Prim::Size, {}, attr::Size{size - offset});
  return offset == 0 ? rest : apply(Prim::Add, {rest, constant({int64}, offset)});
}

Tensor in_float64(const SymbolicReal& real) {
  if (!real.is_symbolic()) return constant({float64}, hint(real));
  const auto& form = expression_of(real)->form;
  if (const Dim* size = std::get_if<Dim>(&form))
    return apply(Prim::Cast, {size_as_tensor(*size)}, attr::Cast{float64});
  constexpr std::array prims = {Prim::Add, Prim::Sub, Prim::Mul, Prim::Div, Prim::Pow};
  const auto& [operation, left, right] = std::get<RealExpression::Step>(form);
  return apply(prims[static_cast<size_t>(operation)], {in_float64(left), in_float64(right)});
}

}  // namespace

Tensor constant(const TensorType& type, const Number& value) {
  return apply(Prim::Constant, {},
               attr::Constant{type.dtype, type.shape, convert(value, type.dtype)});
}

Tensor number_as_tensor(const Number& number, DType dtype) {
  const bool kept = to_double(convert(number, dtype)) == to_double(number);
  if (!kept && !is_inexact(dtype)) {
    fail<DTypeError>("the number must fit in {}, but got {}", dtype, spell_number(number));
  }
  return constant({dtype}, number);
}

Tensor complex_as_tensor(const Tensor& number, DType dtype) {
  const std::complex<double> value = load_complex(elements_of(number).data, number.dtype());
  return apply(Prim::Complex, {constant({to_real(dtype)}, value.real()),
                               constant({to_real(dtype)}, value.imag())});
}

Tensor real_as_tensor(const SymbolicReal& real, DType dtype) {
  const Tensor exact = in_float64(real);
  return dtype == float64 ? exact : apply(Prim::Cast, {exact}, attr::Cast{dtype});
}

Tensor value_to_assign(const Operand& value, DType dtype) {
  const auto& held = Access::state(value).value;
  if (const Number* number = std::get_if<Number>(&held)) return number_as_tensor(*number, dtype);
  if (const auto* real = std::get_if<SymbolicReal>(&held)) {
    return is_inexact(dtype) ? real_as_tensor(*real, dtype)
                             : number_as_tensor(real->specialize(), dtype);
  }
  if (const auto* tensor = std::get_if<Tensor>(&held);
      tensor && is_complex(dtype) && is_complex_number(*tensor))
    return complex_as_tensor(*tensor, dtype);
  const Dim* size = std::get_if<Dim>(&held);
  if (!size || dtype == int64) return value.tensor();
  return is_inexact(dtype) ? real_as_tensor(SymbolicReal(*size), dtype)
                           : number_as_tensor(size->specialize(), dtype);
}

Tensor with_shape(const Tensor& x, const Shape& shape) {
  return same(x.shape(), shape) ? x : apply(Prim::Reshape, {x}, attr::NewShape{shape});
}

}  // namespace detail

using namespace detail;

Tensor Operand::tensor() const {
  const auto& value = state_.value;
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    if (!tensor->defined()) raise_undefined();
    if (!is_complex_number(*tensor)) return *tensor;
    return complex_as_tensor(*tensor, to_complex(get_default_dtype()));
  }
  if (const auto* real = std::get_if<SymbolicReal>(&value))
    return real_as_tensor(*real, get_default_dtype());
  if (const auto* size = std::get_if<Dim>(&value)) return size_as_tensor(*size);
  const Number& number = std::get<Number>(value);
  return constant({default_dtype(number)}, number);
}

}  // namespace gradfuse
