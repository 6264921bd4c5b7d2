#pragma once

#include "core/tensor_state.h"

namespace gradfuse::detail {

enum class Routine : uint8_t { Eigh, Eigvalsh, Eig, Svd, Svdvals, Qr, Lu };

/// Runs a routine on each matrix of `a`, as one node that has no derivative. The results are those
/// of `decompositions.h`. A matrix that is not finite, or for which the routine fails, gets NaNs.
Tensors by_lapack(Routine routine, const Tensor& a, bool is_tall, bool is_full);

}  // namespace gradfuse::detail
