#pragma once

#include <gradfuse/trace.h>

#include <optional>
#include <span>

namespace gradfuse::detail {

class TraceReader;

/// A public operation, by which a trace can be applied again.
struct CatalogRow {
  /// One that takes neither tensors nor options.
  struct Parameter {
    std::string_view name;
    std::optional<OpAttribute> fallback = {};
  };

  std::vector<Tensor> (*apply)(TraceReader&);
  std::vector<Parameter> parameters;
};

/// Raises if no operation has that name.
const CatalogRow& catalog_row(std::string_view name);

/// Applies an operation to arguments as its trace has them. It draws what that one drew.
std::vector<Tensor> apply_by_name(std::string_view name, std::span<const Tensor> inputs,
                                  const OpAttributes& attributes);

}  // namespace gradfuse::detail
