#pragma once

#include <vector>

#include "core/tensor_state.h"
#include "ir/graph.h"

namespace gradfuse::detail {

/// Whether a gradient would flow from `node` to one of its operands that is in `active`.
bool has_active_operand(const Node& node, const std::vector<bool>& active);

/// Adds `gradient` to `total`, which is undefined for a zero.
void accumulate(Tensor& total, const Tensor& gradient);

/// One step of reverse mode: passes the gradient of a primitive's node on to its `active` operands.
/// `values` holds what the rules need. A recording tape may grow `graph` and `values` meanwhile.
void pull_back_node(const Graph& graph, NodeId id, const std::vector<Tensor>& values,
                    const std::vector<bool>& active, std::vector<Tensor>& gradients);

}  // namespace gradfuse::detail
