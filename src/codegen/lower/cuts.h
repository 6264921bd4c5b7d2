#pragma once

#include <vector>

#include "codegen/lower/strip_loop.h"
#include "ir/graph.h"

namespace gradfuse::detail::codegen {

/// Stands in for an axis number, to say that each strip gives one term of the whole result, and
/// that the terms have to be added up.
inline constexpr int summed = -2;

/// A way to compute a node strip by strip: the axis along which its result and each operand is cut.
/// For a matrix product, {0, {0, uncut}} cuts the rows, and {summed, {1, 0}} cuts the depth.
struct Cut {
  int result;
  SmallVector<int, 4> operands = {};
};

/// All the ways to cut a node. A cut is valid provided that the axes which it names are all cut at
/// the same fractions of their sizes, which `suits` checks.
std::vector<Cut> cuts_of(const Graph& graph, NodeId id);

/// Whether each axis that `cut` names is a whole number of the split's units.
bool suits(const Split& split, const Graph& graph, NodeId id, const Cut& cut);

/// Adds to `body` a node like `node`, for a strip of `count` units.
NodeId add_strip(Graph& body, const Node& node, const Cut& cut, const NodeIds& operands,
                 const Split& split, const Dim& count);

}  // namespace gradfuse::detail::codegen
