#pragma once

#include "core/support/hash.h"
#include "ir/graph.h"
#include "ir/view.h"

namespace gradfuse::detail::codegen {

/// Where a plan takes the elements of its inputs to be.
struct Layouts {
  std::vector<View> views;
  /// The graph's, and then one for each stride that is an argument.
  Shape symbols;
};

using SymbolValues = SmallVector<int64_t, 16>;

Layouts dense_layouts(const Graph& graph);
Layouts layouts_of(const Graph& graph, std::span<const Tensor> inputs);

/// Equal for inputs with the same layouts. It appends the strides that are arguments.
Key layout_key(std::span<const Tensor> inputs, SymbolValues& values);

}  // namespace gradfuse::detail::codegen
