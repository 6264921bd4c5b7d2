#pragma once

#include <span>

#include "codegen/scalars/scalar_program.h"

/// Primitives on the elements of small tensors, whose sizes are all fixed.
namespace gradfuse::detail::codegen {

struct SmallTensor {
  Shape shape;
  Scalars elements;
};

/// The result of a node that is elementwise, a view, a concatenation, a reduction or a product, or
/// a gather or a scatter with checked indices. It has the given `shape`.
Scalars compute_elements(ScalarBuilder& builder, const Node& node, std::span<const SmallTensor> in,
                         const Shape& shape);

/// The elements of all the results of Cholesky, LU or a solve, one result after another.
Scalars factorize_elements(ScalarBuilder& builder, const Node& node,
                           std::span<const SmallTensor> in);

/// For each matrix, the number of the first zero on its diagonal, counted from 1, or else 0.
Scalars first_zero_pivots(ScalarBuilder& builder, const SmallTensor& factors);

}  // namespace gradfuse::detail::codegen
