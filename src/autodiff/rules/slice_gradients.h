#pragma once

#include <map>

#include "core/tensor_state.h"
#include "ir/graph.h"

namespace gradfuse::detail {

/// The gradients of slices, kept until their source's gradient is needed. Slices that do not
/// overlap then make one concatenation, where padding and adding each would take quadratic time.
class SliceGradients {
 public:
  /// Keeps the gradient for later and returns true, if the node is a slice with no symbolic bounds.
  bool defer(const Node& node, const Tensor& gradient);

  /// Adds the gradients that were kept for slices of `source` to its `gradient`. `type` is the type
  /// of `source`.
  void settle(NodeId source, const TensorType& type, Tensor& gradient);

  bool has(NodeId source) const { return parts_.contains(source); }

 private:
  /// By axis and start.
  using Parts = std::multimap<std::pair<size_t, int64_t>, Tensor>;
  std::map<NodeId, Parts> parts_;
};

}  // namespace gradfuse::detail
