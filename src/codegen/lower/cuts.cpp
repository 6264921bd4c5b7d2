#include "codegen/lower/cuts.h"

#include <algorithm>

#include "core/number.h"

namespace gradfuse::detail::codegen {
namespace {

using Cuts = std::vector<Cut>;

int rank_of(const Node& node) { return static_cast<int>(node.type().rank()); }

/// The cuts that use one axis for the result and all operands: any axis below `end` but `except`.
Cuts alike(const Node& node, int end, int64_t except = -1) {
  Cuts cuts;
  for (int axis = 0; axis < end; ++axis) {
    if (axis == except) continue;
    cuts.push_back({axis});
    cuts.back().operands.resize(node.operands.size(), axis);
  }
  return cuts;
}

/// A cut passes through a reshape between two axes if the axes before each have the same product.
/// From [6, 4] to [2, 3, 4], half of the first axis is the same elements in both.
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
    if (std::ranges::count(node.as<attr::Reduce>().axes, axis) == 0) {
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
      to_double(first.as<attr::Constant>().value) == 0) {
    cuts.push_back({summed, {uncut, axis, axis}});
  }
  return cuts;
}

Cuts of_expansion(const Node& node, const Shape& from) {
  Cuts cuts = alike(node, rank_of(node));
  for (Cut& cut : cuts) {
    if (is(from[static_cast<size_t>(cut.result)], 1)) cut.operands[0] = uncut;
  }
  return cuts;
}

Cuts of_permutation(const Node& node) {
  Cuts cuts;
  for (const int64_t axis : node.as<attr::Permute>().axes)
    cuts.push_back({static_cast<int>(cuts.size()), {static_cast<int>(axis)}});
  return cuts;
}

Cuts all_cuts(const Graph& graph, const Node& node) {
  const int rank = rank_of(node);
  if (is_elementwise(node.prim)) return alike(node, rank);
  const auto first = [&]() -> const Node& { return graph[node.operands[0]]; };
  const auto own_axis = [&] { return static_cast<int64_t>(node.attributes().axis()); };
  using enum StructuredPrim;
  switch (static_cast<StructuredPrim>(node.prim)) {
    case Constant:
    case Barrier: return alike(node, rank);
    case Expand: return of_expansion(node, first().type().shape);
    case Permute: return of_permutation(node);
    case Reshape: return of_reshape(first().type().shape, node.type().shape);
    case Window: return alike(node, rank - 1, own_axis());
    case Slice:
    case Flip:
    case Concat:
    case OverlapAdd:
    case CumSum:
    case Recurrence: return alike(node, rank, own_axis());
    case Sum:
    case Max:
    case Min:
    case FirstMax:
    case Prod: return of_reduction(node, rank_of(first()));
    case ArgSort: return alike(node, rank - 1);
    case Contract: return of_contraction(node);
    case Convolve: return {{0, {0, 0}}, {1, {1, uncut}}, {2, {uncut, 1}}, {summed, {2, 2}}};
    case Gather:
    case Scatter:
    case ScatterAdd: return of_indexing(node, first());
    // Factorisations always run on their whole batch.
    case Cholesky:
    case Lu:
    case Solve:
    case SolveLower:
    case LogDet:
    // These have no operands to cut, or are not left in an optimised graph, or run other graphs.
    case Input:
    case Size:
    case Iota:
    case Alias:
    case Detach:
    case Reassigned:
    case Contiguous:
    case Call:
    case Result: break;
  }
  return {};
}

}  // namespace

Cuts cuts_of(const Graph& graph, NodeId id) {
  Cuts cuts = all_cuts(graph, graph[id]);
  // Only `float32` and `float64` are summed over strips. A narrower float would be rounded once for
  // each strip.
  const DType dtype = graph[id].type().dtype;
  if (dtype != float32 && dtype != float64)
    std::erase_if(cuts, [](const Cut& cut) { return cut.result == summed; });
  return cuts;
}

bool suits(const Split& split, const Graph& graph, NodeId id, const Cut& cut) {
  const auto divides = [&](NodeId value, int axis) {
    return axis < 0 ||
           divide_exactly(graph[value].type().shape[static_cast<size_t>(axis)], split.units);
  };
  for (size_t i = 0; i < cut.operands.size(); ++i) {
    if (!divides(graph[id].operands[i], cut.operands[i])) return false;
  }
  return divides(id, cut.result);
}

NodeId add_strip(Graph& body, const Node& node, const Cut& cut, const NodeIds& operands,
                 const Split& split, const Dim& count) {
  Attributes attributes = node.attributes();
  const auto cut_down = [&](Shape& shape) { shape = split.strip_of(shape, cut.result, count); };
  if (node.prim == Prim::Constant) cut_down(attributes.as<attr::Constant>().shape);
  if (attributes.find<attr::NewShape>()) cut_down(attributes.as<attr::NewShape>().shape);
  return body.add(node.prim, operands, attributes, node.origin);
}

}  // namespace gradfuse::detail::codegen
