#include "autodiff/rules/partial_gradients.h"

#include <algorithm>

#include "autodiff/sweep.h"
#include "ops/primitives.h"
#include "runtime/capture/capture.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {

bool PartialGradients::defer(const Graph& graph, NodeId id, const std::vector<Tensor>& values,
                             const Tensor& gradient) {
  const Node& node = graph[id];
  if (node.prim == Prim::Gather && !current_capture()) {
    const TensorType& table = graph[node.operands[0]].type();
    if (hint(node.type().numel()) >= hint(table.numel())) return false;
    add(node.operands[0],
        {table.shape, node.attributes().axis(), {values[node.operands[1]]}, {gradient}});
    return true;
  }
  if (node.prim != Prim::Slice || has_symbols(node.attributes())) return false;
  const auto& slice = node.as<attr::Slice>();
  parts_[node.operands[0]].emplace(std::pair(slice.axis, hint(slice.start)), gradient);
  return true;
}

void PartialGradients::add(NodeId source, const Lookups& more) {
  std::vector<Lookups>& all = lookups_[source];
  const auto like = std::ranges::find_if(all, [&](const Lookups& known) {
    return known.axis == more.axis && same(known.shape, more.shape);
  });
  if (like == all.end()) return all.push_back(more);
  like->indices.append(more.indices.begin(), more.indices.end());
  like->gradients.append(more.gradients.begin(), more.gradients.end());
}

void PartialGradients::pass_on(const Node& node, NodeId id) {
  if ((node.prim != Prim::Reshape && node.prim != Prim::Alias) || !lookups_.contains(id)) return;
  const auto own = lookups_.extract(id);
  for (const Lookups& lookups : own.mapped()) add(node.operands[0], lookups);
}

void PartialGradients::settle(NodeId source, const TensorType& type, Tensor& gradient) {
  if (const auto own = lookups_.extract(source)) {
    for (const auto& [shape, axis, indices, gradients] : own.mapped()) {
      const Tensor table = with_shape(or_zeros(gradient, type), shape);
      gradient = with_shape(
          apply(Prim::ScatterAdd, {table, joined(indices, axis), joined(gradients, axis)},
                attr::Along{axis}),
          type.shape);
    }
  }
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
