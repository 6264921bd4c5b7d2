#pragma once

#include "ops/toolkit.h"

/// What the operations on matrices share.
namespace gradfuse::detail {

/// The operand as matrices of 32 bits or more. Raises for anything else.
Tensor matrices_in(const Operand& a);
/// The same for square ones. It writes both sizes as the same expression, which primitives need
/// even if a guard makes two symbols equal.
Tensor square_matrices(const Operand& a);

// The rest compare no sizes, so derivative rules can use them.

inline Shape batch_shape(const Tensor& matrices) {
  return {matrices.shape().begin(), matrices.shape().end() - 2};
}
inline Shape with_axes(Shape batch, const Shape& more) {
  batch.append(more.begin(), more.end());
  return batch;
}

inline Tensor adjoint(const Tensor& x) {
  return is_complex(x.dtype()) ? conj(transposed(x)) : transposed(x);
}
inline Tensor as_row(const Tensor& vectors) { return unsqueeze(vectors, -2); }
inline Tensor as_column(const Tensor& vectors) { return unsqueeze(vectors, -1); }
/// One number for each matrix, with axes that broadcast to it.
inline Tensor per_matrix(const Tensor& numbers) { return as_column(as_column(numbers)); }
inline Tensor diagonal_of(const Tensor& square) {
  return sum(where(diagonal_numbers(square.shape()) == 0, square, 0), -1);
}

inline Tensor first_columns(const Tensor& x, const Dim& count) {
  return same(count, x.size(-1)) ? x : sliced(x, x.shape().size() - 1, 0, count);
}

inline Tensor rows_in_order(const Tensor& x, const Tensor& order) {
  return apply(Prim::Gather, {x, broadcast_to(as_column(order), x.shape())},
               attr::Along{x.shape().size() - 2});
}

/// The `x` of `a x = b`, where `b` has the whole batch. A singular `a` raises, or else gives
/// infinities or NaNs.
Tensor solved(const Tensor& a, const Tensor& b, bool raises);

}  // namespace gradfuse::detail
