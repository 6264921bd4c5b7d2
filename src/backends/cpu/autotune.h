#pragma once

#include "backends/cpu/options.h"
#include "ir/graph.h"

namespace gradfuse::detail::cpu {

/// Finds the fastest choices for an optimised graph by timing plans on these inputs, and keeps them
/// in the disk cache for later. A graph that calls a user's function is not timed, since extra
/// calls could have side effects. It keeps the choices in `options`.
Choices fastest_choices(const Graph& graph, std::span<const Tensor> inputs,
                        std::span<const int64_t> sizes, PlanOptions options);

}  // namespace gradfuse::detail::cpu
