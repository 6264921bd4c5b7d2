#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

/// Updates are the scatters. Each gives a whole new value, but a backend can write it over the old
/// one if nothing reads that afterwards.
namespace gradfuse::detail {

inline bool is_update(Prim prim) { return prim == Prim::Scatter || prim == Prim::ScatterAdd; }

/// Whether every element of the node `index` is sure to be in [0, `bound`), so that it needs no
/// check. That is known for positions, for what has been checked, and for their sums and products.
bool is_safe_index(const Graph& graph, NodeId index, const Dim& bound);
/// Whether it is safe because it is clamped between constants. It then is so whatever it is
/// computed from, even in the idle lanes of a vector.
bool is_clamped_index(const Graph& graph, NodeId index, const Dim& bound);

/// For each output of a loop or a branch, the input that it is an update of, if any. For a loop,
/// that can only be the same carry. No input appears twice.
using UpdatedInputs = std::vector<std::optional<size_t>>;
UpdatedInputs updated_inputs(const Control& control);

/// Reorders an optimised graph, so that whatever reads the old value of an update comes before it.
/// An update of an input, such as a variable, also comes after all the checks that it can follow,
/// since a call must not raise once it has written over one.
Graph order_updates(Graph graph);

}  // namespace gradfuse::detail
