#pragma once

#include "core/tensor_state.h"
#include "ir/graph.h"

namespace gradfuse::detail {

/// One step of forward mode: the tangent of a primitive's node, from those of its operands. An
/// undefined one is zero. `values` holds what the reverse rules need.
Tensor tangent_of(const Graph& graph, NodeId id, const std::vector<Tensor>& values,
                  std::span<const Tensor> tangents);

}  // namespace gradfuse::detail
