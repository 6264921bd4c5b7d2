#pragma once

#include "core/tensor_state.h"

/// Decompositions with their derivatives. They check nothing and compare no sizes, so derivative
/// rules can use them.
namespace gradfuse::detail {

/// The eigenvalues in rising order, and the vectors, from the lower triangle.
Tensors hermitian_eigenpairs(const Tensor& a);

/// `u`, `s` and `vᴴ`. `is_tall` says that there are at least as many rows as columns.
Tensors singular_triples(const Tensor& a, bool is_tall, bool is_full);

/// The packed factors, and the pivots counted from 0, as `Prim::Lu` gives them.
Tensors pivoted_factors(const Tensor& a, bool is_tall);

/// Where the swaps of `pivots` take each of `rows` rows from.
Tensor order_of_rows(const Tensor& pivots, const Dim& rows);

}  // namespace gradfuse::detail
