#pragma once

#include "core/support/hash.h"
#include "ir/graph.h"
#include "ir/view.h"

namespace gradfuse::detail::codegen {

/// The strides that a plan assumes for its inputs. A stride of no special kind is a symbol, whose
/// value each call passes, so that one plan serves many layouts.
struct Layouts {
  std::vector<View> views;
  /// The graph's symbols, and then one for each stride that is passed at run time.
  Shape symbols;
};

using SymbolValues = SmallVector<int64_t, 16>;

Layouts dense_layouts(const Graph& graph);
Layouts layouts_of(const Graph& graph, std::span<const Tensor> inputs);

/// A key that is equal for inputs that can share a plan. It also appends to `values` the strides
/// that are passed at run time, in the order of their symbols in `layouts_of`.
Key layout_key(std::span<const Tensor> inputs, SymbolValues& values);

}  // namespace gradfuse::detail::codegen
