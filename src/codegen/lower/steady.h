#pragma once

#include "ir/graph.h"

namespace gradfuse::detail::codegen {

/// Whether work on a node can be kept from one call of its graph to the next.
enum class Steadiness : uint8_t {
  None,
  /// The node's value is kept, if it needs memory.
  Value,
  /// It is a product whose weights are steady. What it makes of those alone is kept.
  Weights,
};

/// Finds the nodes that depend only on the `steady` inputs, and are worth keeping: small ones, and
/// those from which the weights of products and solves are made. A value that is wider than the
/// weights it comes from is not kept.
std::vector<Steadiness> find_steady_nodes(const Graph& graph, std::span<const size_t> steady);

/// Whether the node is a cast that every value survives, to a dtype with more bits.
bool is_widening(const Graph& graph, const Node& node);

}  // namespace gradfuse::detail::codegen
