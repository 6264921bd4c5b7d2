#pragma once

#include <span>

#include "runtime/dispatch/region.h"

namespace gradfuse::detail {

/// One primitive on real tensors. Views share storage, and the rest run on the eager backend.
Tensor compute_eagerly(Prim prim, std::span<const Tensor> operands, const Attributes& attributes);

/// The same for a primitive with several results, or a call of a named composite.
Tensors compute_several(Prim prim, std::span<const Tensor> operands, const Attributes& attributes);

/// Runs a region on real tensors, as `Executable::run` does. If one of them is meta, or the context
/// is, the outputs are meta and nothing is compiled.
void execute(const Region& region, std::span<const Tensor> inputs, std::span<const int64_t> sizes,
             Tensors& outputs, Donations donations = {});

}  // namespace gradfuse::detail
