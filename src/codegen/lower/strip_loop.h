#pragma once

#include "ir/graph.h"

namespace gradfuse::detail::codegen {

/// Stands in for an axis number, to say that a value is not cut: every strip needs all of it.
inline constexpr int uncut = -1;

/// How axes are cut into strips. Every cut axis is divided into `units` equal parts, so that axes
/// of different sizes are cut at the same fractions. A strip has `length` units, except that the
/// last may have fewer. With 8 units and a length of 1, axes of 64 and 512 get strips of 8 and 64.
struct Split {
  Dim units;
  int64_t length;

  Dim strips() const { return divide_up(units, length); }
  bool is_even() const { return divide_exactly(units, length).has_value(); }
  /// The shape of a strip that has `count` units along `axis`.
  Shape strip_of(Shape shape, int axis, const Dim& count) const {
    if (axis < 0) return shape;
    Dim& size = shape[static_cast<size_t>(axis)];
    size = divide_exactly(size, units).value_or(0) * count;
    return shape;
  }
};

/// A part of a graph that runs one strip of its values at a time, so that what it computes on the
/// way stays in a core's own cache, and never exists in full.
struct StripLoop {
  struct Input {
    NodeId node;
    int axis;
  };
  struct Output {
    NodeId node;
    bool is_sum;
    /// The order of the node's axes in memory. The cut axis, if there is one, is outermost.
    Axes order;
  };

  Split split;
  /// The units in a strip: a symbol if the last one may be short.
  Dim length;
  /// The graph for one strip. It takes `inputs`, and then the running total of each sum. It returns
  /// `outputs`, each permuted by its `order`. A total is updated in place.
  Graph body = {};
  std::vector<Input> inputs = {};
  std::vector<Output> outputs = {};
  /// How many copies of each total there are. Each adds up a fixed run of strips, so the order of
  /// the sum does not depend on the threads. It is 0 if the loop has no sums.
  int64_t partial_sums = 0;

  /// `members` are the nodes that the loop replaces. `views` are the view nodes among them that are
  /// also needed after the loop, and so are lowered again outside it.
  std::vector<NodeId> members = {};
  std::vector<NodeId> views = {};
  /// For each node of the body, the one of the graph that it is made for.
  std::vector<NodeId> origins = {};
};

/// The loops over strips that a backend has chosen for a graph.
struct Strips {
  std::vector<std::shared_ptr<const StripLoop>> loops;
  /// The nodes in an order in which the members of each loop follow one another.
  std::vector<NodeId> order = {};
};

}  // namespace gradfuse::detail::codegen
