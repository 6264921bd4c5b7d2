#pragma once

#include <gradfuse/operand.h>

#include "core/tensor_type.h"

/// The smallest operations, which the runtime itself needs.
namespace gradfuse::detail {

/// `value`, converted to the dtype, in every element.
Tensor constant(const TensorType& type, const Number& value);

/// A 0-d tensor. Raises if `dtype` is not floating-point and cannot hold `number` exactly.
Tensor number_as_tensor(const Number& number, DType dtype);

/// The same for a `complex_number`, and a complex dtype.
Tensor complex_as_tensor(const Tensor& number, DType dtype);

/// A symbolic real as a 0-d tensor. It is computed in `float64`, as a plain number would be.
Tensor real_as_tensor(const SymbolicReal& real, DType dtype);

/// What a variable of `dtype` takes from an operand. A number or a size is converted as by
/// `number_as_tensor`, and a tensor stays as it is.
Tensor value_to_assign(const Operand& value, DType dtype);

/// Reshapes `x` to a shape that has the same sizes but may spell them with other symbols, as when a
/// guard has shown two symbols to be equal.
Tensor with_shape(const Tensor& x, const Shape& shape);

}  // namespace gradfuse::detail
