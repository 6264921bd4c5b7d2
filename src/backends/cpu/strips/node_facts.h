#pragma once

#include "backends/cpu/options.h"
#include "codegen/fuse/fusion.h"
#include "codegen/lower/cuts.h"

namespace gradfuse::detail::cpu {

/// What the search for strips needs to know about each node of a graph. It comes from lowering and
/// fusing the graph with no strips, which shows the memory traffic that strips could save.
class NodeFacts {
 public:
  NodeFacts(const Graph& graph, const Program& program, const Schedule& schedule);

  const Graph& graph() const { return graph_; }
  int64_t bytes(NodeId id) const { return nodes_[id].bytes; }
  /// What its kernels write to memory.
  int64_t stored_bytes(NodeId id) const { return nodes_[id].stored_bytes; }
  /// The part of that which other kernels read.
  int64_t passed_bytes(NodeId id) const { return nodes_[id].passed_bytes; }
  bool is_output(NodeId id) const { return nodes_[id].is_output; }
  /// Whether it is computed in a few steps from constants and positions alone, as a causal mask is.
  /// A loop's body computes such a value for itself instead of taking it as an input.
  bool is_literal(NodeId id) const { return nodes_[id].literal_steps >= 0; }
  /// Whether it widens a value that nothing else uses, or is a view of such a node, and is not
  /// stored. A loop's body takes the narrow value, and computes this for itself too.
  bool is_widened(NodeId id) const { return nodes_[id].is_widened; }
  /// Whether much work on it is kept between calls, which a loop over strips would have to repeat.
  bool is_kept(NodeId id) const { return 8 * nodes_[id].kept_bytes > bytes(id); }
  /// Whether it is a view that needs no copy.
  bool is_view(NodeId id) const;
  const View& layout(NodeId id) const { return program_.values[id].view; }
  /// Its axes as they should lie in memory.
  Axes order(NodeId id) const;
  const std::vector<NodeId>& users(NodeId id) const { return nodes_[id].users; }
  const std::vector<Cut>& cuts(NodeId id) const;

 private:
  struct Facts {
    int64_t bytes = 0;
    int64_t stored_bytes = 0;
    int64_t passed_bytes = 0;
    int64_t kept_bytes = 0;
    int literal_steps = -1;
    bool is_output = false, is_widened = false;
    std::vector<NodeId> users = {};
    mutable std::optional<std::vector<Cut>> cuts = {};
  };

  bool feeds_product(NodeId id) const;

  const Graph& graph_;
  const Program& program_;
  std::vector<Facts> nodes_;
};

/// What a program writes to memory for an op, at typical sizes.
int64_t stored_bytes_of(const Program& program, const Schedule& schedule, OpId id);

}  // namespace gradfuse::detail::cpu
