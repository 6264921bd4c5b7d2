#pragma once

#include "sparse/pattern.h"

namespace gradfuse::detail {

/// Groups of columns, each of which one sweep of forward mode takes together. Or groups of rows,
/// for reverse mode.
struct Colors {
  /// -1 for one that is in no group.
  std::vector<int32_t> of;
  int32_t count = 0;
};

/// Sweeps from which each entry of a Jacobian can be read as it is.
struct Coloring {
  Colors columns, rows;
  /// If true, a row with a colour is read from reverse mode, and any other from forward mode. If
  /// false, a column with a colour is read from forward mode, and any other from reverse mode.
  bool splits_rows = true;

  bool is_forward(size_t row, size_t column) const {
    return splits_rows ? rows.of[row] < 0 : columns.of[column] >= 0;
  }
};

/// Takes time in proportion to the entries, for each 64 colours.
Coloring color(const Rows& pattern);
/// The same for forward mode alone.
Colors color_columns(const Rows& pattern);

}  // namespace gradfuse::detail
