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
  /// Marks a node as a gradient that this tape computed, and names the targets that it is the
  /// gradient of. A later backward pass uses this to tell that the node depends on them.
  struct Link {
    NodeIds targets;
    /// Whether its backward pass was not recorded, so that it cannot be differentiated.
    bool severed;
  };

  /// One public operation, as `GradientTape::operations` lists it. Its nodes run from the previous
  /// operation's `end` up to its own.
  struct Listed {
    /// Moves the tensors out of `trace`, but hands its emptied vectors back, so that the next
    /// operation can reuse their memory.
    Listed(OpTrace&& trace, NodeId end);
    OpTrace trace() const;

    SmallVector<Tensor, 3> inputs;
    SmallVector<Tensor, 1> outputs;
    /// The trace without its inputs and outputs.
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
  /// Maps the id of each tensor or variable that an opaque function closed over to that function's
  /// name. The tape cannot see such a use, so a gradient that needs it raises.
  std::map<uint64_t, std::string> hidden_uses;
  /// The nodes that depend on followed values in a way that was not recorded, each with the error
  /// for a derivative that needs it.
  std::map<NodeId, std::string> gaps;
  std::list<Listed, Recycler<Listed>> operations;

  std::optional<NodeId> node_of(const Tensor& tensor) const { return nodes.find(id_of(tensor)); }
  /// The followed nodes that stand for a leaf: at most one for a tensor, and one for each watched
  /// read of a variable.
  NodeIds followed_nodes(const tree::Leaf& leaf) const;
};

/// A part of a recording that can run again, and the values of its inputs.
struct Excerpt {
  Graph graph;
  std::vector<Tensor> inputs;
};

/// The graph that computes `outputs`. Its inputs are the watched tensors first, and then the other
/// tensors that it needs.
Excerpt excerpt_of(const Recording& recording, std::span<const tree::Leaf> outputs);

/// The part of that graph which must run again when some watched values are replaced. Recorded
/// values that do not change become inputs.
Excerpt excerpt_of(const Recording& recording, std::span<const tree::Leaf> outputs,
                   std::span<const std::pair<tree::Leaf, Tensor>> replacements);

/// Frees what `outputs` are not computed from.
void prune(Recording& recording, std::span<const tree::Leaf> outputs);

}  // namespace gradfuse::detail
