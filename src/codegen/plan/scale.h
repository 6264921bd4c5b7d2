#pragma once

#include "core/sizes/size_table.h"
#include "ir/graph.h"

namespace gradfuse::detail::codegen {

/// Tells how far a call's sizes are from those that a graph's strips and blocks were chosen for.
class Scale {
 public:
  /// All values of up to `least_bytes` count as one size.
  Scale(const Graph& graph, int64_t least_bytes);

  /// Compares the graph's largest value at `sizes` with that at the hints, in whole factors of
  /// four: 1 from 4 times as large, 2 from 16 times, and -1 from a quarter. Values that fit the
  /// cache easily all count as one size, since the same plan suits them all.
  int of(std::span<const int64_t> sizes) const;

 private:
  int64_t largest_bytes(std::span<const int64_t> sizes) const;

  int64_t least_bytes_, typical_bytes_ = 0;
  SizeTable table_;
  std::vector<SizeTable::Slot> bytes_;
};

/// The same graph, with `sizes` as the hints of its symbols.
Graph with_hints(const Graph& graph, std::span<const int64_t> sizes);

}  // namespace gradfuse::detail::codegen
