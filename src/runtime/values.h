#pragma once

#include <gradfuse/operand.h>

#include "core/tensor_type.h"

/// The smallest operations, which the runtime itself needs.
namespace gradfuse::detail {

/// `value`, converted to the dtype, in every element.
Tensor constant(const TensorType& type, const Number& value);

/// A 0-d tensor. Raises if `dtype` is not floating-point and cannot hold `number` exactly.
Tensor number_as_tensor(const Number& number, DType dtype);

/// `x` under a shape with the same sizes, as a guard has shown, but perhaps other symbols.
Tensor with_shape(const Tensor& x, const Shape& shape);

}  // namespace gradfuse::detail
