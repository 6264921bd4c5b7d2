#include <algorithm>

#include "codegen/lower/lowering.h"

// Lowers a concatenation of two views to a join, which copies nothing. In `roll(x, 1) + y`, the
// addition loads each element straight from whichever slice of `x` it belongs to.

namespace gradfuse::detail::codegen {

std::vector<bool> feeding_only_maps(const Graph& graph) {
  std::vector<bool> feeds(graph.size(), true);
  for (const NodeId output : graph.outputs) feeds[output] = false;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (info(graph[id].prim).kind == PrimKind::Elementwise) continue;
    for (const NodeId operand : graph[id].operands) feeds[operand] = false;
  }
  return feeds;
}

std::optional<Read> Lowering::join(NodeId id, Reads parts) {
  const Node& node = graph_[id];
  const TensorType& type = node.type();
  const size_t axis = node.attributes().axis();
  const bool has_masks = itemsize(type.dtype) >= policy_.joins.least_item_bytes.value_or(SIZE_MAX);
  if (parts.size() != 2 || !feeds_only_maps_[id] || !has_masks ||
      hint(type.shape.back()) < policy_.joins.least_row || hint(type.shape[axis]) > INT32_MAX)
    return std::nullopt;
  for (size_t i = 0; i < parts.size(); ++i) {
    const View& view = parts[i].view;
    const bool has_runs =
        is(view.sizes.back(), 1) || is(view.strides.back(), 0) || is(view.strides.back(), 1);
    if (is_inner_concat_[node.operands[i]] || view.sizes[axis].is_symbolic() ||
        is(view.sizes[axis], 0) || !has_runs)
      return std::nullopt;
  }
  // If a kernel computes exactly the larger part, it can write that straight into an ordinary
  // concatenation. A join would then save nothing.
  const Read& larger = parts[hint(parts[0].view.sizes[axis]) < hint(parts[1].view.sizes[axis])];
  const Op& maker = source(larger);
  if (maker.needs_kernel() && !maker.target && same(maker.rows(), product(larger.view.sizes)))
    return std::nullopt;

  const Dim seam = parts[0].view.sizes[axis];
  for (Read& part : parts) {
    if (is(part.view.sizes[axis], 1)) part.view.strides[axis] = 0;
    part.view.sizes = type.shape;
  }
  parts[1].view.offset -= seam * parts[1].view.strides[axis];
  View positions = View::repeating(type.shape);
  positions.strides[axis] = 1;
  parts.push_back({add({OpKind::Index, int64}).source, positions});
  return add({.kind = OpKind::Join,
              .dtype = type.dtype,
              .space = type.shape,
              .reads = std::move(parts),
              .size = seam});
}

}  // namespace gradfuse::detail::codegen
