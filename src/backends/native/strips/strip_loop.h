#pragma once

#include <memory>

#include "backends/native/strips/cuts.h"

namespace gradfuse::detail::native {

struct Group;
class Survey;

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
  /// How many sets of totals there are, each for a run of strips. 0 if there are no sums.
  int64_t lanes = 0;

  /// The nodes that it replaces, and the views among them that are needed after it too.
  std::vector<NodeId> members = {};
  std::vector<NodeId> views = {};
  /// For each node of the body, the one of the graph that it is made for.
  std::vector<NodeId> origins = {};
};

StripLoop make_strip_loop(const Survey& survey, const Group& group);

/// A graph's loops over strips.
struct Strips {
  std::vector<std::shared_ptr<const StripLoop>> loops;
  /// The nodes in an order in which the members of each loop follow one another.
  std::vector<NodeId> order = {};
};

}  // namespace gradfuse::detail::native
