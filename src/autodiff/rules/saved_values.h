#pragma once

#include <optional>

#include "autodiff/sweep.h"

namespace gradfuse::detail {

/// The nodes of a flattened graph whose values the forward pass must save for the backward pass. It
/// leaves out those that are `at_hand` there anyway, and those that are cheap to compute again.
std::vector<NodeId> values_to_save(const Graph& graph, const Mask& active, Mask at_hand);

/// Which operands and results of a control its backward pass reads.
struct ValuesRead {
  Mask operands, results;
};
ValuesRead values_read(const Control& control, const Mask& active);

/// Whether a node of a branch takes a small part of a table, maybe in a nested branch or scan. If
/// the branch returns it, the backward pass takes it from there.
bool is_lookup(const Graph& graph, NodeId id);

/// A copy of the scan with further outputs, which stack the values that its backward pass needs
/// from each iteration. Returns nothing if the scan needs no more outputs.
std::optional<Control> with_stacked_values(Control scan, const Mask& active_inputs);

/// A copy of a flattened graph in which each differentiated control, or call of a region, also
/// returns what its backward pass needs.
Graph with_stacked_values(const Graph& graph, const Mask& active_inputs);

}  // namespace gradfuse::detail
