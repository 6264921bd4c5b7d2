#pragma once

#include <map>
#include <vector>

#include "core/tensor_state.h"
#include "ir/graph.h"

namespace gradfuse::detail {

/// The gradients of slices and of eager lookups, which cover only a part of their source. They are
/// kept until the source's gradient is needed, since padding and adding each would cost the whole
/// source. Slices that do not overlap then make one concatenation, and lookups one scatter. Under
/// capture, `add_sparse_terms_in_place` does that for lookups.
class PartialGradients {
 public:
  /// Keeps the gradient of a node for later and returns true, if it is of such a kind.
  bool defer(const Graph& graph, NodeId id, const std::vector<Tensor>& values,
             const Tensor& gradient);

  /// If the node only reshapes its operand, this hands its lookups on to that. Nothing may then ask
  /// for the node's own gradient.
  void pass_on(const Node& node, NodeId id);

  /// Adds the gradients that were kept for parts of `source` to its `gradient`. `type` is the type
  /// of `source`.
  void settle(NodeId source, const TensorType& type, Tensor& gradient);

  bool has(NodeId source) const { return parts_.contains(source) || lookups_.contains(source); }

 private:
  /// By axis and start.
  using Parts = std::multimap<std::pair<size_t, int64_t>, Tensor>;

  /// Lookups along one axis of the source, when that has `shape`.
  struct Lookups {
    Shape shape;
    size_t axis;
    Tensors indices, gradients;
  };

  void add(NodeId source, const Lookups& more);

  std::map<NodeId, Parts> parts_;
  std::map<NodeId, std::vector<Lookups>> lookups_;
};

}  // namespace gradfuse::detail
