#pragma once

#include <gradfuse/detail/function_ref.h>

#include "backends/cpu/strips/node_facts.h"

namespace gradfuse::detail::cpu {

/// A candidate for a loop over strips: nodes that can all be computed for one strip before any of
/// them is computed for the next.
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

/// An order in which a graph's nodes can run, with the members of each chosen group next to each
/// other. A group runs as one step, so no node outside it may both depend on it and feed it.
class NodeOrder {
 public:
  explicit NodeOrder(const Graph& graph);

  const std::vector<NodeId>& nodes() const { return nodes_; }
  bool is_taken(NodeId id) const { return taken_[id]; }

  /// `grow` spreads a group from `seed`, through users and operands, to every node for which
  /// `choose` returns a cut. `choose` gets the node, and a test of whether a cut agrees with those
  /// of its neighbours in the group. It returns null to leave the node out.
  using Choose = FunctionRef<const Cut*(NodeId, FunctionRef<bool(const Cut&)>)>;
  Group grow(const NodeFacts& facts, const Split& split, NodeId seed, const Cut& cut,
             Choose choose) const;

  /// Commits to a group: moves its members next to each other, and keeps them out of later groups.
  void take(const Group& group);

 private:
  bool grow_forward(const NodeFacts& facts, Group& group, Choose choose) const;
  bool grow_backward(Group& group, Choose choose) const;

  const Graph& graph_;
  std::vector<NodeId> nodes_;
  std::vector<bool> taken_;
  /// For each node, the first member of its group, or the node itself if it is in none.
  /// Dependencies are tracked by leader, since a whole group waits for whatever one member needs.
  std::vector<NodeId> leader_;
};

}  // namespace gradfuse::detail::cpu
