#pragma once

#include "autodiff/activity.h"

namespace gradfuse::detail {

/// Whether the floating-point outputs of a flattened graph are linear in some of its inputs, with
/// no constant term.
bool is_linear(const Graph& graph, const Mask& inputs);

}  // namespace gradfuse::detail
