#pragma once

#include <span>

#include "runtime/region.h"

namespace gradfuse::detail {

/// One primitive on real tensors. Views share storage, and the rest run on the eager backend.
Tensor compute_eagerly(Prim prim, std::span<const Tensor> operands, const Attributes& attributes);

/// Runs a region on real tensors, as `Executable::run` does. If one of them is meta, or the context
/// is, the outputs are meta and nothing is compiled.
void execute(const Region& region, std::span<const Tensor> inputs, std::span<const int64_t> sizes,
             Tensors& outputs, Handovers handovers = {});

}  // namespace gradfuse::detail
