#pragma once

#include <optional>

#include "autodiff/sweep.h"

namespace gradfuse::detail {

/// The nodes of a flattened graph to keep for its backward pass, beside those that are `at_hand`.
std::vector<NodeId> values_to_save(const Graph& graph, const Mask& active, Mask at_hand);

/// The scan with further outputs, which stack what its backward pass needs of each step. Nothing,
/// if it has those already.
std::optional<Control> with_stacked_values(Control scan, const Mask& active_inputs);

/// A flattened graph in which each scan that is differentiated has such outputs.
Graph with_stacked_values(const Graph& graph, const Mask& active_inputs);

}  // namespace gradfuse::detail
