#pragma once

#include <vector>

#include "ir/graph.h"

namespace gradfuse::detail {

/// Does what `pull_back_node` does, in one kernel: all the rules of an elementwise node, and the
/// sums that they go into. It returns false, and does nothing, if that would gain nothing or if the
/// backward pass is itself being captured or differentiated.
bool pull_back_fused(const Graph& graph, NodeId id, const std::vector<Tensor>& values,
                     const std::vector<bool>& active, std::vector<Tensor>& gradients);

}  // namespace gradfuse::detail
