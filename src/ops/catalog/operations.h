#pragma once

#include "ops/catalog/rows/arrays.h"
#include "ops/catalog/rows/elementwise.h"
#include "ops/catalog/rows/linalg.h"
#include "ops/catalog/rows/networks.h"

namespace gradfuse::detail::catalog {

/// The catalog: calls `add` with a row for each public operation. Tapes replay an operation by its
/// row, and Python's bindings, its type stubs and docs/operations.md are made from the rows.
void list_operations(const auto& add) {
  list_elementwise_rows(add);
  list_arrays_rows(add);
  list_linalg_rows(add);
  list_networks_rows(add);
}

}  // namespace gradfuse::detail::catalog
