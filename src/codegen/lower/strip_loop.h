#pragma once

#include "ir/graph.h"

namespace gradfuse::detail::codegen {

/// In place of an axis: every strip needs all of an operand.
inline constexpr int uncut = -1;

/// Where axes are cut into strips. Each axis is a whole number of `units`, and a strip has `length`
/// of those, except for the last strip, which has the rest.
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
    /// The node's axes as they lie in memory. A cut one is the first.
    Axes order;
  };

  Split split;
  /// The units in a strip: a symbol if the last one may be short.
  Dim length;
  /// It takes the inputs, and then the total so far of each sum. It gives the outputs, with their
  /// axes in order. A total is updated in place.
  Graph body = {};
  std::vector<Input> inputs = {};
  std::vector<Output> outputs = {};
  /// How many copies of each total there are. Each adds up a fixed run of strips, so the order of
  /// the sum does not depend on the threads. It is 0 if the loop has no sums.
  int64_t partial_sums = 0;

  /// The nodes that it replaces, and the views among them that are needed after it too.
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
