#pragma once

#include <gradfuse/operand.h>

namespace gradfuse {

/// The matrix product. Leading axes broadcast, and a 1-d operand is a row or a column.
GRADFUSE_API Tensor matmul(const Operand& a, const Operand& b);

/// `x` times the transpose of `weight`, which has shape (outputs, inputs), plus `bias`.
GRADFUSE_API Tensor linear(const Operand& x, const Operand& weight);
GRADFUSE_API Tensor linear(const Operand& x, const Operand& weight, const Operand& bias);

/// The matrix of products of two vectors' elements.
GRADFUSE_API Tensor outer(const Operand& a, const Operand& b);

}  // namespace gradfuse
