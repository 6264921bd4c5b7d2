#pragma once

#include <gradfuse/trace.h>
#include <gradfuse/tree.h>

#include <list>
#include <map>
#include <unordered_map>
#include <vector>

#include "autodiff/tape/nodes_by_id.h"
#include "core/support/recycler.h"
#include "ir/graph.h"

namespace gradfuse::detail {

/// What a tape has recorded: a graph, and the values that its rules need.
struct Recording {
  /// Marks a node as a gradient that this tape computed.
  struct Link {
    NodeIds targets;
    /// Whether its backward pass was not recorded, so that it cannot be differentiated.
    bool severed;
  };

  /// An operation as the user sees it. Its nodes are those since the last one's `end`.
  struct Listed {
    /// It leaves `trace` the memory of its lists of tensors, for the next operation.
    Listed(OpTrace&& trace, NodeId end);
    OpTrace trace() const;

    SmallVector<Tensor, 3> inputs;
    SmallVector<Tensor, 1> outputs;
    /// All but those two.
    OpTrace rest;
    NodeId end;
  };

  Graph graph;
  /// By node. Undefined where nothing needs the value.
  std::vector<Tensor> values;
  /// By node: whether it is watched, or a gradient can flow from it to something that is.
  std::vector<bool> followed;
  NodesById nodes;
  /// The watched reads of each variable, by its id.
  std::unordered_map<uint64_t, NodeIds> reads;
  std::map<NodeId, Link> links;
  /// The name of an opaque function that closed over the tensor or variable with each id.
  std::map<uint64_t, std::string> hidden_uses;
  /// The nodes that depend on followed values in a way that was not recorded, each with the error
  /// for a derivative that needs it.
  std::map<NodeId, std::string> gaps;
  std::list<Listed, Recycler<Listed>> operations;

  std::optional<NodeId> node_of(const Tensor& tensor) const { return nodes.find(id_of(tensor)); }
  /// Those that are followed: a tensor's, or each read of a variable.
  NodeIds followed_nodes(const tree::Leaf& leaf) const;
};

/// A part of a recording that can run again, and the values of its inputs.
struct Excerpt {
  Graph graph;
  std::vector<Tensor> inputs;
};

/// How `outputs` are computed from the watched tensors, and then from the other ones.
Excerpt excerpt_of(const Recording& recording, std::span<const tree::Leaf> outputs);

/// As much of that as must run again when some watched values are replaced.
Excerpt excerpt_of(const Recording& recording, std::span<const tree::Leaf> outputs,
                   std::span<const std::pair<tree::Leaf, Tensor>> replacements);

/// Frees what `outputs` are not computed from.
void prune(Recording& recording, std::span<const tree::Leaf> outputs);

}  // namespace gradfuse::detail
