#pragma once

#include <gradfuse/trace.h>

#include <functional>
#include <optional>
#include <span>

#include "ops/catalog/row.h"

namespace gradfuse::detail {

class TraceReader;

/// A public operation, by which a trace can be applied again.
struct CatalogRow {
  std::function<std::vector<Tensor>(TraceReader&)> apply;
  /// Those that a trace has among its attributes, and not among its inputs.
  catalog::Parameters parameters;
  const char* doc;
};

/// Raises if no operation has that name.
const CatalogRow& catalog_row(std::string_view name);

/// Applies an operation to arguments as its trace has them. It draws what that one drew.
std::vector<Tensor> apply_by_name(std::string_view name, std::span<const Tensor> inputs,
                                  const OpAttributes& attributes);

}  // namespace gradfuse::detail
