#pragma once

#include <map>

#include "core/tensor_state.h"
#include "ir/graph.h"

namespace gradfuse::detail {

/// The gradients of slices, kept until their source's gradient is needed. Slices that do not
/// overlap then make one concatenation, where padding and adding each would take quadratic time.
class SliceGradients {
 public:
  /// Takes the gradient of a node, if that is a slice at a fixed place.
  bool defer(const Node& node, const Tensor& gradient);

  /// Adds all that has been kept for the node of `type` to its `gradient`.
  void settle(NodeId source, const TensorType& type, Tensor& gradient);

  bool has(NodeId source) const { return parts_.contains(source); }

 private:
  /// By axis and start.
  using Parts = std::multimap<std::pair<size_t, int64_t>, Tensor>;
  std::map<NodeId, Parts> parts_;
};

}  // namespace gradfuse::detail
