#pragma once

#include <vector>

#include "ir/graph.h"

namespace gradfuse::detail::native {

/// In place of an axis: every strip needs all of an operand.
inline constexpr int uncut = -1;
/// In place of an axis: every strip gives one term of a result.
inline constexpr int summed = -2;

/// A way to compute a node strip by strip: the axis along which each of its values is cut.
struct Cut {
  int result;
  SmallVector<int, 4> operands = {};
};

/// Each holds if the axes that it names are all cut at the same fractions of their sizes.
std::vector<Cut> cuts_of(const Graph& graph, NodeId id);

/// Where the axes are cut. Each is a whole number of `units`, and a strip has `length` of those,
/// but for the last one, which has the rest.
struct Split {
  Dim units;
  int64_t length;

  Dim strips() const { return divide_up(units, length); }
  bool is_even() const { return divide_exactly(units, length).has_value(); }
  bool suits(const Graph& graph, NodeId id, const Cut& cut) const;
  /// The shape of a strip that has `count` units.
  Shape strip_of(Shape shape, int axis, const Dim& count) const;
};

/// Adds to `body` a node like `node`, for a strip of `count` units.
NodeId add_strip(Graph& body, const Node& node, const Cut& cut, const NodeIds& operands,
                 const Split& split, const Dim& count);

}  // namespace gradfuse::detail::native
