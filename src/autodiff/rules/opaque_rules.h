#pragma once

#include "autodiff/sweep.h"

/// The derivatives of a pure opaque function are opaque too: each runs it again on a tape.
namespace gradfuse::detail {

Tensors pull_back_opaque(const Control& opaque, std::span<const Tensor> operands,
                         const Mask& active, std::span<const Tensor> seeds);
Tensors push_forward_opaque(const Control& opaque, std::span<const Tensor> operands,
                            std::span<const Tensor> tangents);

/// A copy of a flattened graph that a derivative can safely run again. Node ids stay the same. An
/// opaque function with effects is skipped so that they do not happen twice, and it raises if it
/// has results.
Graph for_recomputation(const Graph& graph);

}  // namespace gradfuse::detail
