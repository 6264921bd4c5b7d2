#include <algorithm>
#include <optional>

#include "ir/passes.h"
#include "ir/view.h"

namespace gradfuse::detail {
namespace {

/// Whether the node is a permutation that moves the second last axis to the end, as a matrix
/// transpose does.
bool turns_rows_inward(const Node& node) {
  if (node.prim != Prim::Permute) return false;
  const Axes& axes = node.as<attr::Permute>().axes;
  return axes.size() >= 2 && axes.back() + 2 == std::ssize(axes);
}

/// Turns (a b)ᵀ into bᵀ aᵀ. A contraction reads any strides at little cost, but work on its result
/// fuses with it only in the result's own order. This pattern arises in the gradient of a linear
/// layer's weight.
NodeId transposed_product(Graph& graph, const Node& product, Axes order) {
  Axes swap = in_order(order.size());
  std::swap(swap[swap.size() - 2], swap.back());
  NodeIds swapped;
  for (const NodeId operand : {product.operands[1], product.operands[0]})
    swapped.push_back(graph.add(Prim::Permute, {operand}, attr::Permute{swap}));
  for (int64_t& axis : order) axis = swap[static_cast<size_t>(axis)];
  return graph.add(Prim::Permute, {graph.add(Prim::Contract, swapped, {}, product.origin)},
                   attr::Permute{order});
}

/// Computes only the slice of a product that is used, by slicing an operand. This pattern arises in
/// the gradient of a padded image, or of one part of a concatenated input.
std::optional<NodeId> sliced_product(Graph& graph, const Node& product, const attr::Slice& slice) {
  const size_t axis = slice.axis;
  const size_t rank = product.type().rank();
  NodeIds operands = product.operands;
  Attributes own = product.attributes();
  if (product.prim == Prim::Contract && axis + 2 >= rank) {
    NodeId& operand = operands[axis + 2 - rank];
    operand = graph.add(Prim::Slice, {operand}, slice);
  } else if (product.prim == Prim::Convolve && axis >= 3 && !slice.length.is_symbolic() &&
             hint(slice.length) > 0) {
    const Dim start = slice.start * own.as<attr::Convolve>().strides[axis - 3];
    const Dim rest = graph[operands[0]].type().shape[axis] - start;
    operands[0] = graph.add(Prim::Slice, {operands[0]}, attr::Slice{axis, start, rest});
    own.as<attr::Convolve>().sizes[axis - 3] = slice.length;
  } else {
    return std::nullopt;
  }
  return graph.add(product.prim, operands, own, product.origin);
}

}  // namespace

Graph move_views_to_operands(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  return rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
    const Node& node = graph[id];
    if ((node.prim == Prim::Slice || turns_rows_inward(node)) && uses[node.operands[0]] == 1) {
      const Node product = result[renamed[node.operands[0]]];
      if (node.prim == Prim::Slice) {
        if (const std::optional<NodeId> part =
                sliced_product(result, product, node.as<attr::Slice>()))
          return *part;
      } else if (product.prim == Prim::Contract) {
        return transposed_product(result, product, node.as<attr::Permute>().axes);
      }
    }
    return result.add_copy(node, renamed);
  });
}

}  // namespace gradfuse::detail
