#pragma once

#include "backends/cpu/options.h"
#include "ir/graph.h"

namespace gradfuse::detail::cpu {

/// Times plans for an optimised graph on these inputs, unless the kernel cache has the winner. A
/// graph that calls a user's function may run only once, so it gets the defaults.
Choices fastest_choices(const Graph& graph, std::span<const Tensor> inputs,
                        std::span<const int64_t> sizes, PlanOptions options);

}  // namespace gradfuse::detail::cpu
