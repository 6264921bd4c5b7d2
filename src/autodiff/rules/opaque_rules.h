#pragma once

#include "autodiff/sweep.h"

/// The derivatives of a pure opaque function are opaque too: each runs it again on a tape.
namespace gradfuse::detail {

Tensors pull_back_opaque(const Control& opaque, std::span<const Tensor> operands,
                         const Mask& active, std::span<const Tensor> seeds);
Tensors push_forward_opaque(const Control& opaque, std::span<const Tensor> operands,
                            std::span<const Tensor> tangents);

/// A flattened graph as a derivative may compute it again, with the same nodes. A function with
/// effects does not run, and raises if it has results.
Graph for_recomputation(const Graph& graph);

}  // namespace gradfuse::detail
