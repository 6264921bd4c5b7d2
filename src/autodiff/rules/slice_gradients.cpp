#include "autodiff/rules/slice_gradients.h"

#include <algorithm>

#include "autodiff/sweep.h"
#include "ops/primitives.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {

bool SliceGradients::defer(const Node& node, const Tensor& gradient) {
  if (node.prim != Prim::Slice || has_symbols(node.attributes())) return false;
  const auto& slice = node.as<attr::Slice>();
  parts_[node.operands[0]].emplace(std::pair(slice.axis, hint(slice.start)), gradient);
  return true;
}

void SliceGradients::settle(NodeId source, const TensorType& type, Tensor& gradient) {
  auto kept = parts_.extract(source);
  while (kept && !kept.mapped().empty()) {
    Parts& left = kept.mapped();
    const size_t axis = left.begin()->first.first;
    Tensors layer;
    int64_t reached = 0;
    const auto skip_to = [&](const Dim& end) {
      TensorType gap = type;
      gap.shape[axis] = end - reached;
      if (!is(gap.shape[axis], 0)) layer.push_back(constant(gap, false));
    };
    for (auto part = left.begin(); part != left.end() && part->first.first == axis;
         part = left.lower_bound({axis, reached})) {
      skip_to(part->first.second);
      layer.push_back(part->second);
      reached = part->first.second + hint(part->second.shape()[axis]);
      left.erase(part);
    }
    skip_to(type.shape[axis]);
    accumulate(gradient, joined(layer, axis));
  }
}

}  // namespace gradfuse::detail
