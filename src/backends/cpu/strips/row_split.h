#pragma once

#include <optional>

#include "backends/cpu/options.h"
#include "ir/graph.h"

namespace gradfuse::detail::cpu {

/// A scan whose steps keep the rows of a batch apart, as several scans of a strip of rows each.
/// Threads can then run those to their ends without waiting for each other after every kernel.
struct RowSplit {
  enum class Role : uint8_t {
    Shared,  // Every strip has all of it.
    Rows,    // Every strip has its part of the first axis.
    Total,   // A carry that every strip adds to.
  };

  int64_t strips;
  /// The scan of one strip.
  std::shared_ptr<const Subgraph> scan;
  /// For each input of the body, and then for each output.
  std::vector<Role> roles;
};

/// Nothing if the rows mix, or if there is too little to gain.
std::optional<RowSplit> split_rows(const Subgraph& scan, const Caches& caches);

}  // namespace gradfuse::detail::cpu
