#pragma once

#include <optional>
#include <vector>

#include "codegen/lower/cuts.h"

namespace gradfuse::detail::codegen {

/// Finds the nodes of a graph that are small for each of a number of examples, and groups them.
///
/// The examples are a cut (see `cuts.h`) with one unit for each. A *member* computes something for
/// each example, and belongs to one group. Views, constants and what has a pattern of zeros
/// are *spelt out* instead: any group that needs one does it again, which mostly costs it nothing.
class SmallNodes {
 public:
  /// With one example, no axis is cut.
  SmallNodes(const Graph& graph, const Dim& examples);

  const Graph& graph() const { return graph_; }
  const Dim& examples() const { return split_.units; }

  /// The members of each group, in order. No group needs anything that is computed from itself.
  std::vector<std::vector<NodeId>> groups() const;

  /// The cut of a member.
  const Cut& cut(NodeId id) const { return nodes_[id].cut; }
  /// Whether a member takes that operand as elements. If not, it is a table that stays in memory.
  bool takes_elements(NodeId id, size_t operand) const;
  /// The cut with which a node can be spelt out, if its result is to be cut along `axis`.
  std::optional<Cut> cut_to_spell(NodeId id, int axis) const;

  /// One example's part of a node.
  Shape part_of(NodeId id, int axis) const;

 private:
  struct Facts {
    /// For a node that is no member, `result` only says where the examples are, if anywhere.
    Cut cut{uncut};
    bool is_member = false;
    /// Whether it is computed from nothing but constants and positions.
    bool is_literal = false;
    /// Whether it is computed from positions or from constant parts, so that some of its elements
    /// are likely to be zeros or ones.
    bool has_pattern = false;
    /// Groups run in stages. This is that of a member, or the first that can read another node.
    int stage = 0;
  };

  void classify(NodeId id);
  std::vector<Cut> possible_cuts(NodeId id) const;
  std::optional<Cut> best_cut(NodeId id) const;
  bool is_small(NodeId id, int axis) const;
  bool is_small(NodeId id, const Cut& cut) const;
  bool has_few_choices(NodeId id) const;
  /// Whether a member can take that operand straight from the member that computes it.
  bool is_passed(NodeId id, size_t operand) const;

  const Graph& graph_;
  Split split_;
  std::vector<Facts> nodes_;
};

/// The numbers of examples that are worth trying for a graph, the largest first and 1 last.
Shape likely_examples(const Graph& graph);

}  // namespace gradfuse::detail::codegen
