#pragma once

#include <vector>

#include "backends/cpu/options.h"
#include "codegen/lower/strip_loop.h"
#include "ir/graph.h"

namespace gradfuse::detail::cpu {

/// In place of an axis: every strip gives one term of a result.
inline constexpr int summed = -2;

/// A way to compute a node strip by strip: the axis along which each of its values is cut.
struct Cut {
  int result;
  SmallVector<int, 4> operands = {};
};

/// Each holds if the axes that it names are all cut at the same fractions of their sizes.
std::vector<Cut> cuts_of(const Graph& graph, NodeId id);

/// Whether each axis that `cut` names is a whole number of the split's units.
bool suits(const Split& split, const Graph& graph, NodeId id, const Cut& cut);

/// Adds to `body` a node like `node`, for a strip of `count` units.
NodeId add_strip(Graph& body, const Node& node, const Cut& cut, const NodeIds& operands,
                 const Split& split, const Dim& count);

}  // namespace gradfuse::detail::cpu
