#include "runtime/values.h"

#include "core/number.h"
#include "runtime/apply.h"

namespace gradfuse {
namespace detail {

Tensor constant(const TensorType& type, const Number& value) {
  return apply(Prim::Constant, {},
               {.dtype = type.dtype, .sizes = type.shape, .value = convert(value, type.dtype)});
}

Tensor number_as_tensor(const Number& number, DType dtype) {
  const bool kept = to_double(convert(number, dtype)) == to_double(number);
  if (!kept && !is_floating_point(dtype)) {
    fail<DTypeError>("the number must fit in {}, but got {}", dtype, spell_number(number));
  }
  return constant({dtype}, number);
}

Tensor with_shape(const Tensor& x, const Shape& shape) {
  return same(x.shape(), shape) ? x : apply(Prim::Reshape, {x}, {.sizes = shape});
}

}  // namespace detail

using namespace detail;

Tensor Operand::tensor() const {
  const auto& value = state_.value;
  if (const auto* borrowed = std::get_if<const Tensor*>(&value)) {
    if (!(*borrowed)->defined()) raise_undefined();
    return **borrowed;
  }
  if (const auto* read = std::get_if<Tensor>(&value)) return *read;
  if (const auto* size = std::get_if<Dim>(&value)) return apply(Prim::Size, {}, {.sizes = *size});
  const Number& number = std::get<Number>(value);
  return constant({default_dtype(number)}, number);
}

}  // namespace gradfuse
