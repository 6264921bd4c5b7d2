#pragma once

#include <vector>

#include "ir/graph.h"

/// Which values of a flattened graph a derivative involves. These see into loops, branches,
/// checkpoints and nested regions, since a zero that is multiplied out can turn an infinity into a
/// NaN.
namespace gradfuse::detail {

using Mask = std::vector<bool>;

/// Whether a gradient would flow from `node` to one of its operands that is in `active`.
bool has_active_operand(const Node& node, const Mask& active);

/// The nodes that depend on the `sources` by paths that have derivatives.
Mask spread_activity(const Graph& graph, Mask sources);
Mask active_nodes(const Graph& graph, const Mask& active_inputs);
Mask active_outputs(const Control& control, const Mask& active_inputs);

/// The inputs of a control that get a gradient from its `seeded` outputs.
Mask reached_inputs(const Control& control, Mask seeded);

/// The nodes that may depend on some inputs in any way.
Mask dependent_nodes(const Graph& graph, const Mask& inputs);

/// Grows a mask of a loop's inputs until it has each carry whose next value `spread` reaches.
Mask over_all_steps(const Control& loop, Mask inputs, Mask (*spread)(const Graph&, const Mask&));

}  // namespace gradfuse::detail
