#pragma once

#include "backends/native/fusion.h"
#include "backends/native/strips/strip_loop.h"
#include "backends/native/target.h"

namespace gradfuse::detail::native {

/// The parts of a graph that gain from running in strips, given its program and schedule without
/// any. `parallel` is false if the graph is itself the body for one strip.
Strips find_strips(const Graph& graph, const Program& program, const Schedule& schedule,
                   const Caches& caches, bool parallel);

}  // namespace gradfuse::detail::native
