#pragma once

#include <vector>

#include "ir/graph.h"

namespace gradfuse::detail {

/// What one of several numbered steps has to wait for.
struct Prerequisites {
  std::vector<NodeId> needed = {};
  /// It waits for these too, but only while some other step can go ahead. A step that lists itself
  /// here goes as late as it can.
  std::vector<NodeId> preferred = {};
};

/// One step for each node, which needs the node's operands.
std::vector<Prerequisites> prerequisites_of(const Graph& graph);

/// The steps in an order that meets their prerequisites, with the lowest number first wherever
/// there is a choice. Steps that need each other in a cycle are left out.
std::vector<NodeId> in_dependency_order(const std::vector<Prerequisites>& steps);

/// As `rewrite_nodes`, but it visits the nodes in `order`.
template <class Rewrite>
Graph rewrite_in_order(const Graph& graph, std::span<const NodeId> order, const Rewrite& rewrite) {
  Graph result;
  result.symbols = graph.symbols;
  std::vector<NodeId> renamed(graph.size());
  for (const NodeId id : order) renamed[id] = rewrite(result, id, renamed);
  for (const NodeId output : graph.outputs) result.outputs.push_back(renamed[output]);
  return result;
}

}  // namespace gradfuse::detail
