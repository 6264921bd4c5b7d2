#pragma once

#include "core/tensor_state.h"

/// Decompositions of small real matrices as arithmetic on their elements, which vectorises across a
/// batch and needs no library. The matrices' sizes must not be symbolic.
namespace gradfuse::detail {

/// The most rows and columns. The code grows with the cube of this.
inline constexpr int64_t largest_small_side = 8;

/// As `hermitian_eigenpairs`, `singular_triples` and `qr`.
Tensors small_eigh(const Tensor& a);
Tensors small_svd(const Tensor& a, bool is_full);
Tensors small_qr(const Tensor& a, bool is_full);

}  // namespace gradfuse::detail
