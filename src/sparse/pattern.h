#pragma once

#include <set>
#include <vector>

#include "ir/graph.h"

namespace gradfuse::detail {

/// A pattern in CSR form.
struct Rows {
  int64_t width = 0;
  std::vector<int64_t> starts = {0}, columns = {};

  size_t size() const { return starts.size() - 1; }
  std::span<const int64_t> operator[](size_t row) const {
    return {columns.begin() + starts[row], columns.begin() + starts[row + 1]};
  }
  Rows transposed() const;
};

struct FoundPattern {
  Rows rows;
  /// The inputs whose values the pattern is right for.
  std::set<size_t> indices;
};

/// Which elements of a graph's last input each element of its output depends on. That input is a
/// tangent, so custom rules and `detach` have had their say. `inputs` has the value of each other
/// input of integers or bools, where that is known.
FoundPattern find_pattern(const Graph& tangents, std::span<const Tensor> inputs);

}  // namespace gradfuse::detail
