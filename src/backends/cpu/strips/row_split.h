#pragma once

#include <optional>

#include "backends/cpu/options.h"
#include "ir/graph.h"

namespace gradfuse::detail::cpu {

/// Splits a scan into several independent scans, each over a strip of the rows of its batch. That
/// is possible if no step mixes rows, as in a recurrent network. A thread can then run one strip
/// through all the steps, without waiting for the others after every kernel.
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

/// Returns nothing if the scan's body mixes rows, or if there is too little to gain.
std::optional<RowSplit> split_rows(const Subgraph& scan, const Caches& caches);

}  // namespace gradfuse::detail::cpu
