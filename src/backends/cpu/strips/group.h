#pragma once

#include <gradfuse/detail/function_ref.h>

#include "backends/cpu/strips/node_facts.h"

namespace gradfuse::detail::cpu {

/// Nodes that can all be computed for one strip before any is for the next.
struct Group {
  Split split;
  /// For each node of the graph, how it is cut, or null if it is no member.
  std::vector<const Cut*> cuts;
  /// Operands come before their use.
  std::vector<NodeId> members = {};

  bool has(NodeId id) const { return cuts[id] != nullptr; }
  bool sums(NodeId id) const { return has(id) && cuts[id]->result == summed; }
  /// For each node, whether it is a member that others need, maybe through a view.
  std::vector<bool> exports(const NodeFacts& facts) const;
};

/// An order in which a graph's nodes can run, with those of each group in one run.
class NodeOrder {
 public:
  explicit NodeOrder(const Graph& graph);

  const std::vector<NodeId>& nodes() const { return nodes_; }
  bool is_taken(NodeId id) const { return taken_[id]; }

  /// The group that spreads from `seed` to all the nodes for which `choose` finds a cut. That gets
  /// a test of whether a cut agrees with the neighbours.
  using Choose = FunctionRef<const Cut*(NodeId, FunctionRef<bool(const Cut&)>)>;
  Group grow(const NodeFacts& facts, const Split& split, NodeId seed, const Cut& cut,
             Choose choose) const;

  /// Brings the members together.
  void take(const Group& group);

 private:
  bool grow_forward(const NodeFacts& facts, Group& group, Choose choose) const;
  bool grow_backward(Group& group, Choose choose) const;

  const Graph& graph_;
  std::vector<NodeId> nodes_;
  std::vector<bool> taken_;
  /// A node, or the first of its group: what one member depends on, all do.
  std::vector<NodeId> leader_;
};

}  // namespace gradfuse::detail::cpu
