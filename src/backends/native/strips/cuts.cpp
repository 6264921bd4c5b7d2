#include "backends/native/strips/cuts.h"

#include <algorithm>

#include "core/number.h"

namespace gradfuse::detail::native {
namespace {

using Cuts = std::vector<Cut>;

int rank_of(const Node& node) { return static_cast<int>(node.type().rank()); }

/// All values are cut along the same axis, which is below `end` and is not `except`.
Cuts alike(const Node& node, int end, int64_t except = -1) {
  Cuts cuts;
  for (int axis = 0; axis < end; ++axis) {
    if (axis == except) continue;
    cuts.push_back({axis});
    cuts.back().operands.resize(node.operands.size(), axis);
  }
  return cuts;
}

/// Two axes count the same things first if as many elements come before each.
Cuts of_reshape(const Shape& from, const Shape& to) {
  Cuts cuts;
  for (size_t i = 0; i < from.size(); ++i) {
    for (size_t j = 0; j < to.size(); ++j) {
      if (!is(from[i], 1) && !is(to[j], 1) &&
          same(product(std::span(from).first(i)), product(std::span(to).first(j)))) {
        cuts.push_back({static_cast<int>(j), {static_cast<int>(i)}});
      }
    }
  }
  return cuts;
}

Cuts of_reduction(const Node& node, int rank) {
  Cuts cuts;
  for (int axis = 0, kept = 0; axis < rank; ++axis) {
    if (std::ranges::count(node.attributes().axes, axis) == 0) {
      cuts.push_back({kept++, {axis}});
    } else if (node.prim == Prim::Sum) {
      cuts.push_back({summed, {axis}});
    }
  }
  return cuts;
}

Cuts of_contraction(const Node& node) {
  const int row = rank_of(node) - 2;
  const int column = row + 1;
  Cuts cuts = alike(node, row);
  cuts.insert(cuts.end(),
              {{row, {row, uncut}}, {column, {uncut, column}}, {summed, {column, row}}});
  return cuts;
}

Cuts of_indexing(const Node& node, const Node& first) {
  const auto axis = static_cast<int>(node.attributes().axis());
  Cuts cuts = alike(node, rank_of(node), axis);
  if (node.prim == Prim::Gather) cuts.push_back({axis, {uncut, axis}});
  if (node.prim == Prim::ScatterAdd && first.prim == Prim::Constant &&
      to_double(first.attributes().value) == 0) {
    cuts.push_back({summed, {uncut, axis, axis}});
  }
  return cuts;
}

Cuts all_cuts(const Graph& graph, const Node& node) {
  const int rank = rank_of(node);
  const Axes& axes = node.attributes().axes;
  if (node.prim == Prim::Constant || info(node.prim).kind == PrimKind::Elementwise)
    return alike(node, rank);
  if (node.operands.empty()) return {};
  const Node& first = graph[node.operands[0]];
  if (info(node.prim).kind == PrimKind::Reduction) return of_reduction(node, rank_of(first));
  Cuts cuts = alike(node, rank);
  switch (node.prim) {
    case Prim::Expand:
      for (Cut& cut : cuts) {
        if (is(first.type().shape[static_cast<size_t>(cut.result)], 1)) cut.operands[0] = uncut;
      }
      return cuts;
    case Prim::Permute:
      for (Cut& cut : cuts)
        cut.operands[0] = static_cast<int>(axes[static_cast<size_t>(cut.result)]);
      return cuts;
    case Prim::Reshape: return of_reshape(first.type().shape, node.type().shape);
    case Prim::Window: return alike(node, rank - 1, axes[0]);
    case Prim::Slice:
    case Prim::Flip:
    case Prim::Concat:
    case Prim::OverlapAdd:
    case Prim::CumSum:
    case Prim::Recurrence: return alike(node, rank, axes[0]);
    case Prim::ArgSort: return alike(node, rank - 1);
    case Prim::Contract: return of_contraction(node);
    case Prim::Convolve: return {{0, {0, 0}}, {1, {1, uncut}}, {2, {uncut, 1}}, {summed, {2, 2}}};
    case Prim::Gather:
    case Prim::Scatter:
    case Prim::ScatterAdd: return of_indexing(node, first);
    // A factorisation's error counts the matrices, and a barrier is there to keep work apart.
    default: return {};
  }
}

}  // namespace

Cuts cuts_of(const Graph& graph, NodeId id) {
  Cuts cuts = all_cuts(graph, graph[id]);
  // The terms of a narrow sum would each be rounded.
  const DType dtype = graph[id].type().dtype;
  if (dtype != float32 && dtype != float64)
    std::erase_if(cuts, [](const Cut& cut) { return cut.result == summed; });
  return cuts;
}

bool Split::suits(const Graph& graph, NodeId id, const Cut& cut) const {
  const auto divides = [&](NodeId value, int axis) {
    return axis < 0 || divide_exactly(graph[value].type().shape[static_cast<size_t>(axis)], units);
  };
  for (size_t i = 0; i < cut.operands.size(); ++i) {
    if (!divides(graph[id].operands[i], cut.operands[i])) return false;
  }
  return divides(id, cut.result);
}

Shape Split::strip_of(Shape shape, int axis, const Dim& count) const {
  if (axis < 0) return shape;
  Dim& size = shape[static_cast<size_t>(axis)];
  size = divide_exactly(size, units).value_or(0) * count;
  return shape;
}

NodeId add_strip(Graph& body, const Node& node, const Cut& cut, const NodeIds& operands,
                 const Split& split, const Dim& count) {
  Attributes attributes = node.attributes();
  if (node.prim == Prim::Constant || node.prim == Prim::Expand || node.prim == Prim::Reshape)
    attributes.sizes = split.strip_of(attributes.sizes, cut.result, count);
  return body.add(node.prim, operands, attributes, node.origin);
}

}  // namespace gradfuse::detail::native
