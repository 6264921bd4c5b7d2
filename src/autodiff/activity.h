#pragma once

#include <vector>

#include "ir/graph.h"

/// Activity analysis finds the values of a flattened graph that a derivative involves. A value is
/// "active" if it depends differentiably on a source. The analysis looks inside loops, branches,
/// checkpoints and nested regions. Otherwise an unrelated value would get a gradient of zero, and
/// that zero times an infinite slope would make a NaN.
namespace gradfuse::detail {

using Mask = std::vector<bool>;

/// Whether a gradient would flow from `node` to one of its operands that is in `active`.
bool has_active_operand(const Node& node, const Mask& active);

/// The nodes that depend on the `sources` by paths that have derivatives.
Mask spread_activity(const Graph& graph, Mask sources);
Mask active_nodes(const Graph& graph, const Mask& active_inputs);
Mask active_outputs(const Control& control, const Mask& active_inputs);

/// The inputs of a control that a gradient reaches, if only the `seeded` outputs have one.
Mask reached_inputs(const Control& control, Mask seeded);

/// The nodes that may depend on some inputs in any way.
Mask dependent_nodes(const Graph& graph, const Mask& inputs);

/// Extends a mask of a loop's inputs to cover every iteration. If `spread` reaches a carry's next
/// value, that carry joins the mask, and this repeats until nothing changes.
Mask over_all_steps(const Control& loop, Mask inputs, Mask (*spread)(const Graph&, const Mask&));

}  // namespace gradfuse::detail
