#pragma once

#include <span>

#include "core/tensor_state.h"
#include "ir/prim.h"

namespace gradfuse::detail {

/// One primitive on real tensors. Views share storage, and the rest run on the eager backend.
Tensor compute_eagerly(Prim prim, std::span<const Tensor> operands, const Attributes& attributes);

}  // namespace gradfuse::detail
